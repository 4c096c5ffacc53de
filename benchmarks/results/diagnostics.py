"""The experiments on a trained model's heat maps and out-of-distribution detectors."""

from collections.abc import Mapping, Sequence
from contextlib import chdir
from pathlib import Path

from pipeline.paths import ARTIFACTS, get_run_name
from pipeline.project.workspace import reproduce_scores
from pipeline.reporting.formatting import TableRow
from pipeline.reporting.study import get_display_name

from ..out_of_distribution import count_flagged_inputs
from ..pointing import compute_pointing_scores, format_pointing_scores
from .project import DATASETS, PAPER_MODELS, update_params
from .record import Tables
from .tables import get_dataset_name

GENERATOR_SEED = 1


def measure_pointing(directory: Path) -> Tables:
    reproduce_models(directory, PAPER_MODELS, ["slake"])
    with chdir(directory):
        scores = {
            get_display_name(model): compute_pointing_scores(locate_model(model, "slake"), "slake", "test")
            for model in PAPER_MODELS
        }
    columns = {f"{name} (n={rows.height})": format_pointing_scores(rows) for name, rows in scores.items()}
    return {"pointing": join_columns("In the box, %", columns)}


def measure_detection(directory: Path) -> Tables:
    reproduce_models(directory, ["baseline"], DATASETS)
    with chdir(directory):
        columns = {
            f"Trained on {get_dataset_name(dataset)}": count_flagged_inputs(
                locate_model("baseline", dataset), dataset, "test", GENERATOR_SEED
            )
            for dataset in DATASETS
        }
    return {"detection": join_columns("Flagged", columns)}


def reproduce_models(directory: Path, models: Sequence[str], datasets: Sequence[str]) -> None:
    update_params(directory, datasets, {"models": models})
    reproduce_scores(directory, "Training", None, ["card"])


def locate_model(model: str, dataset: str) -> Path:
    return ARTIFACTS.get_model(get_run_name(model, dataset, 0))


def join_columns(key_header: str, columns: Mapping[str, Mapping[str, str]]) -> list[TableRow]:
    """Return one row for each key of `columns`' values, which all have the same keys."""
    return [
        {key_header: key} | {header: cells[key] for header, cells in columns.items()}
        for key in next(iter(columns.values()))
    ]
