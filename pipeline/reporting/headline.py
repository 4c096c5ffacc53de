"""The report's opening result: a dataset's top-scoring system, and its paired difference from the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from ..evaluation.bootstrap import NO_INTERVAL_TEXT
from ..evaluation.compare import Comparison, compare_runs, has_graph_answers
from ..json_io import read_json
from .runs import RunGroup

METRIC_LABELS = {"accuracy": "exact match", "extracted_accuracy": "extracted accuracy"}


@dataclass(frozen=True)
class PairedDifference:
    """The system `name` as the first side of `comparison`, and the top-scoring system as the second."""

    name: str
    comparison: Comparison

    @property
    def is_significant(self) -> bool | None:
        """Return None if there is no interval, so that the difference is not tested."""
        return self.comparison.interval[0] > 0 if self.comparison.interval else None

    def format_interval(self) -> str:
        if self.comparison.interval is None:
            return NO_INTERVAL_TEXT
        lower_bound, upper_bound = map(_format_bound, self.comparison.interval)
        return f"95% interval {lower_bound} to {upper_bound}"


@dataclass(frozen=True)
class Headline:
    name: str
    score: float
    metric: str
    differences: list[PairedDifference]
    caveats: list[str]

    @property
    def metric_label(self) -> str:
        return METRIC_LABELS[self.metric]

    @property
    def indistinguishable_names(self) -> list[str]:
        return [difference.name for difference in self.differences if difference.is_significant is False]


def compute_headline(groups: Sequence[RunGroup], sources: Mapping[str, Any]) -> Headline:
    """Rank the systems of one dataset by their pooled score, and compare the first with each other one.

    If one is external or zero-shot, all are ranked by extracted accuracy: exact match fails every sentence.
    """
    metric = "extracted_accuracy" if any(group.may_answer_in_sentences for group in groups) else "accuracy"

    def compute_score(group: RunGroup) -> float:
        return fmean(run.metrics[metric]["overall"] for run in group.runs)

    # Rounding drops the floating-point error of a mean, so that tied systems keep their order.
    best_group, *other_groups = sorted(groups, key=lambda group: -round(compute_score(group), 9))
    differences = [
        PairedDifference(
            group.get_display_name(sources),
            compare_runs(group.directories, best_group.directories, metric=metric),
        )
        for group in other_groups
    ]
    graph_caveats = []
    for group, difference in zip(other_groups, differences, strict=True):
        if has_graph_answers(best_group.directories) and not has_graph_answers(group.directories):
            networks = compare_runs(group.directories, best_group.directories, None, (True, True), metric)
            graph_caveats.append(
                f"{best_group.get_display_name(sources)} answers from the graph, and {difference.name} does "
                f"not. The networks alone differ by {networks.format_difference()}."
            )
    return Headline(
        best_group.get_display_name(sources),
        compute_score(best_group),
        metric,
        differences,
        [*_describe_leaks(best_group), *graph_caveats, *_describe_missing_answers(groups)],
    )


def _format_bound(bound: float) -> str:
    """Format `bound` so that zero, a small positive value and a small negative value are distinct."""
    if not bound:
        return "0.0"
    return f"{bound:+.1g}" if abs(bound) < 0.1 else f"{bound:+.1f}"


def _describe_leaks(group: RunGroup) -> list[str]:
    run = group.runs[0]
    if run.metrics["scored_on"] != "test":  # the audit covers only the test split
        return []
    audit = read_json(run.directory / "audit.json")
    counts = [
        f"{audit[count_key]:,} of {audit[total_key]:,} {total_key.replace('_', ' ')} {predicate}"
        for count_key, total_key, predicate in (
            ("test_patients_in_training", "test_patients", "in training"),
            ("test_images_in_training", "test_images", "in training"),
            ("leaked_questions", "test_questions", "leaked"),
        )
        if audit[count_key]
    ]
    return [f"This split leaks, which can inflate its scores: {'; '.join(counts)}."] if counts else []


def _describe_missing_answers(groups: Sequence[RunGroup]) -> list[str]:
    return [
        f"{group.model} has no prediction for {missing_count:,} of the questions, which count as incorrect."
        for group in groups
        if (missing_count := group.runs[0].metrics.get("unanswered"))
    ]
