"""The experiments that score models."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.paths import ARTIFACTS, STUDIES_DIRECTORY, get_run_name
from pipeline.project.study import read_study, run_study
from pipeline.project.workspace import reproduce_scores
from pipeline.reporting.runs import Run, RunGroup, group_runs

from .project import DATASETS, SMALL_MODELS, update_params
from .record import Tables
from .tables import tabulate_accuracy, tabulate_graph_answers, tabulate_headline, tabulate_variants

SEEDS = [0, 1, 2]


def measure_accuracy(directory: Path) -> Tables:
    """Score every model on both datasets, with all `SEEDS` for the small models on SLAKE."""
    models = [*SMALL_MODELS, "vlm"]
    update_params(directory, DATASETS, {"models": models, "seeds": SEEDS})
    run_names = [
        get_run_name(model, dataset, seed)
        for model in models
        for dataset in DATASETS
        for seed in (SEEDS if dataset == "slake" and model in SMALL_MODELS else SEEDS[:1])
    ]
    reproduce_scores(directory, "accuracy", None, [f"evaluate@{name}" for name in run_names])
    groups = group_runs(Run.load(directory / ARTIFACTS.get_scores(name)) for name in run_names)
    citing_groups = [group for group in groups if group.runs[0].details["graph_answers"]]
    return {
        "headline": tabulate_headline(groups),
        "accuracy": tabulate_accuracy(groups),
        "graph_answers": tabulate_graph_answers(
            [group for group in citing_groups if group.dataset == "slake"]
        ),
    }


def measure_unseen_facts(directory: Path) -> Tables:
    (groups,) = score_variants(directory, "knowledge_facts", ["split_2"]).values()
    return {"unseen_facts": tabulate_graph_answers(groups)}


def measure_ablations(directory: Path) -> Tables:
    return {"ablations": tabulate_variants(score_variants(directory, "knowledge_10", seeds=SEEDS))}


def measure_vlm_study(name: str, variants: Sequence[str], directory: Path) -> Tables:
    update_params(directory, ["slake"], {"captions": {}})
    return {name: tabulate_variants(score_variants(directory, name, variants))}


def score_variants(
    directory: Path, study: str, variants: Sequence[str] = (), seeds: Sequence[int] = SEEDS[:1]
) -> dict[str, list[RunGroup]]:
    """Run `variants` of `study` on SLAKE, by default all, and return the runs of each."""
    update_params(directory, ["slake"], {})
    run_study(directory, study, variants, seeds, share_stage_one=True)
    return {
        variant: group_runs(map(Run.load, (directory / STUDIES_DIRECTORY / study / variant).iterdir()))
        for variant in variants or read_study(directory, study).variants
    }
