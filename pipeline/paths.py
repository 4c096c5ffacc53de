"""The paths of a project's settings, artifacts and reports. dvc.yaml declares the same paths to DVC."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING or __package__ == "pipeline":  # see errors.py
    from kg.paths import ARTIFACTS_DIRECTORY, GraphPaths
else:
    from .kg.paths import ARTIFACTS_DIRECTORY, GraphPaths

PARAMS_FILE = Path("params.yaml")
DVC_FILE = Path("dvc.yaml")
STUDIES_FILE = Path("studies.yaml")
PROFILES_DIRECTORY = Path("profiles")
REPORTS_DIRECTORY = Path("reports")
STUDIES_DIRECTORY = Path("studies")
DEMO_DIRECTORY = Path("data/demo")
STATE_DIRECTORY = Path(".kgvqa")  # caches and resume checkpoints, which DVC does not track
LOG_DIRECTORY = STATE_DIRECTORY / "logs"
VALIDATION_PREDICTIONS_FILE = "validation.parquet"  # in a run's directory, and copied beside its predictions

SourceKind = Literal["captions", "questions"]


def get_run_name(model: str, dataset: str, seed: int | str) -> str:
    return f"{model}-{dataset}-{seed}"


def get_external_run_name(system: str, dataset: str) -> str:
    return f"{system}-{dataset}"


def get_fold_name(fold: int) -> str:
    """Return the name of a fold's subdirectory, in a run's models, curves and predictions."""
    return f"fold-{fold}"


@dataclass(frozen=True)
class ArtifactPaths(GraphPaths):
    """The files and directories under one `artifacts/` directory."""

    # Written by `check`

    @property
    def run_list(self) -> Path:
        return self.checks / "runs.json"

    def get_stage_record(self, stage_id: str) -> Path:
        """Return the file with a stage's settings and fingerprints. `demo_data` runs before `check`."""
        return (self.root if stage_id == "demo_data" else self.checks) / f"{stage_id}.json"

    # Each dataset's graphs

    @property
    def knowledge(self) -> Path:
        return self.root / "knowledge"

    @property
    def organ_graph(self) -> Path:
        return self.knowledge / "graph.json"

    @property
    def triples(self) -> Path:
        """The table of graph answering's triples. The file is empty if its stage was skipped."""
        return self.root / "triples.parquet"

    # Captions, questions and images

    @property
    def caption_directories(self) -> list[Path]:
        return [self.root / "captions" / name for name in ("text", "pairs", "images", "encoded")]

    def get_caption_text(self, source: str) -> Path:
        return self.root / "captions/text" / f"{source}.parquet"

    def get_caption_pairs(self, source: str) -> Path:
        return self.root / "captions/pairs" / f"{source}.parquet"

    def get_question_rows(self, dataset: str) -> Path:
        return self.root / "questions/rows" / f"{dataset}.parquet"

    def get_boxes(self, dataset: str) -> Path:
        return self.root / "questions/boxes" / f"{dataset}.parquet"

    def get_scoring_inputs(self, dataset: str) -> Path:
        """Return the file with a dataset's `breakdown` values, `synonyms` and `verdicts`."""
        return self.root / "questions/scoring" / f"{dataset}.json"

    def get_image_index(self, kind: SourceKind, name: str) -> Path:
        """Return the table of each image's key, frame, digest and signature. It holds no file path."""
        return self.root / kind / "images" / f"{name}.parquet"

    def get_image_locations(self, kind: SourceKind, name: str) -> Path:
        """Return the table of each image's file path or embedded bytes."""
        return self.root / kind / "locations" / f"{name}.parquet"

    def get_image_cache(self, kind: SourceKind, name: str) -> Path:
        return self.root / kind / "encoded" / name

    @property
    def overlap(self) -> Path:
        return self.root / "overlap.json"

    def get_split_rows(self, dataset: str) -> Path:
        return self.root / "splits" / dataset / "rows.parquet"

    def get_split_info(self, dataset: str) -> Path:
        return self.root / "splits" / dataset / "split.json"

    def get_skipped_rows(self, dataset: str) -> Path:
        return self.root / "splits" / dataset / "skipped.jsonl"

    def get_audit_summary(self, dataset: str) -> Path:
        return self.root / "audits" / dataset / "audit.json"

    def get_audit_rows(self, dataset: str) -> Path:
        return self.root / "audits" / dataset / "rows.parquet"

    # Models and results

    @property
    def stage_one(self) -> Path:
        return self.root / "stage_one"

    def get_input_digests(self, model: str) -> Path:
        return self.root / "input_digests" / f"{model}.json"

    def get_model(self, run: str, fold: int | None = None) -> Path:
        """Return a run's model directory, or that of one `fold` of a cross-validated run."""
        return self.root / "models" / run if fold is None else self.get_run(run) / get_fold_name(fold)

    def get_run(self, run: str) -> Path:
        """Return the directory with a run's validation predictions, and the models of its folds."""
        return self.root / "runs" / run

    def get_validation_predictions(self, run: str) -> Path:
        return self.get_run(run) / VALIDATION_PREDICTIONS_FILE

    def get_model_card(self, run: str) -> Path:
        return self.get_model(run) / "README.md"

    def get_curves(self, run: str) -> Path:
        """Return the DVCLive directory of a run, or of stage one if `run` is "pretrain"."""
        return self.root / "curves" / run

    def get_curve_file(self, run: str, split: str, metric: str, fold: int | None = None) -> Path:
        """Return the TSV file of one metric. A cross-validated run has one for each `fold`."""
        prefix = "" if fold is None else get_fold_name(fold)
        return self.get_curves(run) / "plots/metrics" / prefix / split / f"{metric}.tsv"

    def get_predictions(self, run: str, is_transfer: bool = False, fold: int | None = None) -> Path:
        directory = self.root / ("transfer_predictions" if is_transfer else "predictions") / run
        return directory if fold is None else directory / get_fold_name(fold)

    def get_scores(self, run: str, is_transfer: bool = False) -> Path:
        return self.root / ("transfer" if is_transfer else "scores") / run

    @property
    def validation_summary(self) -> Path:
        return self.root / "validation.json"

    def get_external_scores(self, run: str) -> Path:
        return self.root / "external" / run

    def get_gallery(self, run: str) -> Path:
        return self.root / "gallery" / f"{run}.json"


ARTIFACTS = ArtifactPaths(ARTIFACTS_DIRECTORY)
