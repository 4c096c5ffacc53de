"""Load scored runs, and aggregate them over seeds and cross-validation folds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, Self

import polars as pl

from ..evaluation.bootstrap import compute_bootstrap_interval, get_cluster_keys
from ..json_io import read_json

# Each averaged column of scores.csv, and its key path in metrics.json.
SCORE_KEYS = {
    **{name: ("accuracy", name) for name in ("open", "closed", "overall")},
    **{
        name: (name,)
        for name in ("unleaked", "new_questions", "network_alone", "question_only", "shuffled_images")
    },
}
TRAILING_SCORE_KEYS = {
    "validation": ("validation_accuracy", "overall"),
    **{f"extracted_{name}": ("extracted_accuracy", name) for name in ("open", "closed", "overall")},
}
BOOTSTRAP_SCHEMA = {
    "image": pl.String,
    "patient": pl.String,
    "correct": pl.Boolean,
    "extracted_correct": pl.Boolean,
}
COLLAPSE_MIN_SHARE = 90  # percent of the questions
COLLAPSE_MIN_QUESTIONS = 10


@dataclass(frozen=True)
class Run:
    """The scores of one model, dataset and seed, or of an external system, whose `seed` is None."""

    directory: Path
    model: str
    dataset: str
    seed: int | None
    metrics: dict[str, Any]
    details: dict[str, Any]

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Load the output of `score_predictions` from a directory named `<model>-<dataset>-<seed>`."""
        model, dataset_and_seed = directory.name.split("-", 1)
        dataset, seed = dataset_and_seed.rsplit("-", 1)
        return cls(directory, model, dataset, int(seed), *_read_scores(directory))

    @classmethod
    def load_external(cls, directory: Path, system: str, dataset: str) -> Self:
        """Load the scores of the entry `system` of `external` in params.yaml."""
        return cls(directory, system, dataset, None, *_read_scores(directory))

    @property
    def name(self) -> str:
        return self.directory.name

    @property
    def is_external(self) -> bool:
        return self.seed is None

    @property
    def fold_count(self) -> int | None:
        """The number of folds, or None if the run is not cross-validated."""
        return len(self.details.get("folds", ())) or None

    @property
    def predictions_file(self) -> Path:
        return self.directory / "predictions.jsonl"

    def describe_collapse(self) -> str | None:
        """Return a warning if one prediction dominates (`COLLAPSE_MIN_SHARE`). The warning omits its text."""
        percentage = self.details.get("top_prediction_share", 0)
        if percentage < COLLAPSE_MIN_SHARE or self.metrics["questions"] < COLLAPSE_MIN_QUESTIONS:
            return None
        if 2 * self.metrics.get("unanswered", 0) > self.metrics["questions"]:
            return None  # the top prediction is the empty one, which is reported separately
        return (
            f"{self.name} gives the same answer to {percentage:.0f}% of the questions, so its accuracy "
            "mostly reflects how often that answer is correct."
        )


@dataclass(frozen=True)
class RunGroup:
    """The runs of one model on one dataset, sorted by seed, or the single run of an external system."""

    model: str
    dataset: str
    runs: list[Run]

    @property
    def is_external(self) -> bool:
        return self.runs[0].is_external

    @property
    def may_answer_in_sentences(self) -> bool:
        return self.is_external or bool(self.runs[0].details.get("zero_shot"))

    @property
    def fold_count(self) -> int | None:
        return self.runs[0].fold_count

    @property
    def directories(self) -> list[Path]:
        """The argument of `compare_runs` for this group."""
        return [run.directory for run in self.runs]

    def get_display_name(self, sources: Mapping[str, Any]) -> str:
        """Return the name for tables, given the provenance record from the `check` stage."""
        return self.model if self.is_external else sources["models"][self.model]["display_name"]

    def compute_summary(self, display_name: str) -> dict[str, Any]:
        """Return a row of scores.csv, in percent.

        Each score is the mean over seeds and folds. `deviation` is the sample standard deviation of `overall`
        over folds if there are any, else over seeds. `low` and `high` bound the 95% interval of `pooled`, the
        accuracy over all predictions, which differs from `overall` only if the folds differ in size.
        """
        samples = self._list_samples()
        means = {name: _average_scores(sample[name] for sample in samples) for name in samples[0]}
        rows = pl.concat(pl.read_ndjson(run.predictions_file, schema=BOOTSTRAP_SCHEMA) for run in self.runs)

        def compute_uncertainty(prefix: str) -> dict[str, float | None]:
            scores, is_correct = [sample[f"{prefix}overall"] for sample in samples], rows[f"{prefix}correct"]
            deviation = interval = None
            if not is_correct.has_nulls():  # a study may hold variants that predate `extracted_accuracy`
                deviation = stdev(scores) if len(scores) > 1 else None
                interval = compute_bootstrap_interval(get_cluster_keys(rows), is_correct)
            lower_bound, upper_bound = interval or (None, None)
            return {
                f"{prefix}deviation": deviation,
                f"{prefix}low": lower_bound,
                f"{prefix}high": upper_bound,
            }

        metrics = self.runs[0].metrics
        return {
            "model": display_name,
            "dataset": self.dataset,
            "scored_on": metrics["scored_on"],
            "seeds": None if self.is_external else len(self.runs),
            "questions": metrics["questions"],
            **{name: means[name] for name in SCORE_KEYS},
            "unleaked_questions": metrics.get("unleaked_questions"),
            **compute_uncertainty(prefix=""),
            "folds": self.fold_count,
            "pooled": _average_scores(run.metrics["accuracy"]["overall"] for run in self.runs),
            **{name: means[name] for name in TRAILING_SCORE_KEYS},
            **compute_uncertainty(prefix="extracted_"),
        }

    def compute_breakdowns(self) -> dict[str, dict[str, dict[str, Any]]]:
        """Return the `groups` of each of the `breakdowns` in details.json, by column and value.

        Accuracies are means over seeds. Intervals are None if there are several seeds.
        """
        breakdowns = [run.details.get("breakdowns", {}) for run in self.runs]
        return {
            column: {
                value: _merge_group_scores([other[column]["groups"][value] for other in breakdowns])
                for value in breakdown["groups"]
            }
            for column, breakdown in breakdowns[0].items()
        }

    def _list_samples(self) -> list[dict[str, Any]]:
        """Return the scores of each fold, averaged over seeds, or without folds the scores of each seed."""
        has_network_alone = has_network_score(self.runs)
        if not self.fold_count:
            return [_select_scores(run.metrics, has_network_alone) for run in self.runs]
        samples = []
        for fold_metrics in zip(*(run.details["folds"] for run in self.runs), strict=True):
            seeds = [_select_scores(metrics, has_network_alone) for metrics in fold_metrics]
            samples.append({name: _average_scores(scores[name] for scores in seeds) for name in seeds[0]})
        return samples


def group_runs(runs: Iterable[Run]) -> list[RunGroup]:
    """Group runs that differ only in their seed, sorted by dataset and model, with external systems last."""
    sorted_runs = sorted(runs, key=lambda run: (run.dataset, run.is_external, run.model, run.seed or 0))
    groups = groupby(sorted_runs, lambda run: (run.model, run.dataset))
    return [RunGroup(model, dataset, list(group)) for (model, dataset), group in groups]


def has_network_score(runs: Iterable[Run]) -> bool:
    """Return whether any of `runs` has the `network_alone` metric, due to reranking or graph answering."""
    return any(run.metrics.get("network_alone") is not None for run in runs)


def _read_scores(directory: Path) -> Sequence[dict[str, Any]]:
    return read_json(directory / "metrics.json"), read_json(directory / "details.json")


def _select_scores(metrics: Mapping[str, Any], has_network_alone: bool) -> dict[str, float | None]:
    scores: dict[str, Any] = {}
    for name, keys in (SCORE_KEYS | TRAILING_SCORE_KEYS).items():
        scores[name] = metrics
        for key in keys:
            scores[name] = scores[name] and scores[name].get(key)
    if has_network_alone and scores["network_alone"] is None:  # validation disabled this run's reranker
        scores["network_alone"] = scores["overall"]
    return scores


def _merge_group_scores(seed_scores: Sequence[dict[str, Any]]) -> dict[str, Any]:
    scores = dict(seed_scores[0])
    if len(seed_scores) > 1:
        for prefix in ("", "extracted_"):
            scores[f"{prefix}accuracy"] = _average_scores(seed[f"{prefix}accuracy"] for seed in seed_scores)
            scores[f"{prefix}interval"] = None
    return scores


def _average_scores(scores: Iterable[float | None]) -> float | None:
    """Return the mean of the non-null `scores`. A fold may have no question of one answer type."""
    values = [score for score in scores if score is not None]
    return fmean(values) if values else None
