"""A paired bootstrap test between two systems' predictions for the same questions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from ..errors import InputError
from ..json_io import read_json
from .bootstrap import NO_INTERVAL_TEXT, compute_bootstrap_interval, compute_p_value, get_cluster_keys
from .export import hash_question_set, rank_values

# Each metric's column in predictions.jsonl. With the prefix `network_`, it holds the network's own score.
METRIC_COLUMNS = {"accuracy": "correct", "extracted_accuracy": "extracted_correct"}
REQUIRED_COLUMNS = {"id": pl.String, "image": pl.String}
OPTIONAL_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("question", "question_set", "patient", "content_type"), pl.String),
    **dict.fromkeys(METRIC_COLUMNS.values(), pl.Boolean),  # null for a question that `score --subset` omitted
    **dict.fromkeys(("network_correct", "network_extracted_correct"), pl.Boolean),
    "answers": pl.List(pl.String),
    "fold": pl.Int64,
}


@dataclass(frozen=True)
class Comparison:
    """Two accuracies and `second - first`, in percent. The field names are the keys of `compare --json`."""

    questions: int
    first: float
    second: float
    difference: float
    interval: list[float] | None
    p_value: float | None
    metric: str = "accuracy"
    omitted_questions: int = 0  # those outside the sample of a run that was scored with `--subset`

    def format_text(self, first_name: str, second_name: str) -> str:
        """Return lines with the metric, each system's name and accuracy, and the difference."""
        total_count = self.questions + self.omitted_questions
        sample_note = (
            f", those of the {total_count:,} that both were run on" if self.omitted_questions else ""
        )
        return (
            f"{self.metric} on {self.questions:,} questions{sample_note}\n"
            f"first:  {self.first:5.1f}%  {first_name}\n"
            f"second: {self.second:5.1f}%  {second_name}\n"
            f"second - first: {self.format_difference()}"
        )

    def format_cell(self) -> str:
        interval = "{:+.1f} to {:+.1f}".format(*self.interval) if self.interval else "no interval"
        return f"{self.difference:+.1f} ({interval})"

    def format_difference(self) -> str:
        if self.interval is None:
            significance = NO_INTERVAL_TEXT
        else:
            lower_bound, upper_bound = self.interval
            significance = f"95% interval {lower_bound:+.1f} to {upper_bound:+.1f}, p = {self.p_value:.2g}"
        return f"{self.difference:+.1f} points ({significance})"


def compare_runs(
    first_paths: Sequence[Path],
    second_paths: Sequence[Path],
    content_type: str | None = None,
    network_alone: tuple[bool, bool] = (False, False),
    metric: str = "accuracy",
) -> Comparison:
    """Compare two systems on their common questions, averaging each one's correctness over the seeds.

    Args:
        first_paths: One run directory or predictions.jsonl for each seed of the first system.
        second_paths: One run directory or predictions.jsonl for each seed of the second system.
        content_type: If set, only questions of this content type are compared, ignoring case.
        network_alone: For each system, whether to use its predictions before reranking and graph answering.
        metric: A key of `METRIC_COLUMNS`. Use "extracted_accuracy" if a system may answer in sentences.

    Raises:
        InputError: If a file is unreadable, or the runs were scored on different questions or references.
    """
    first_runs = [_read_scored_rows(path, content_type, network_alone[0], metric) for path in first_paths]
    second_runs = [_read_scored_rows(path, content_type, network_alone[1], metric) for path in second_paths]
    questions = first_runs[0].select("id", "fold", "question_set")
    for path, rows in zip((*first_paths, *second_paths), first_runs + second_runs, strict=True):
        if not rows.select(questions.columns).equals(questions):
            raise InputError(
                f"{path} and {first_paths[0]} were scored on different questions. Compare runs with the same "
                "dataset, split and score_on."
            )
    runs = first_runs + second_runs
    if len({str(rows["answers"].to_list()) for rows in runs if not rows["answers"].has_nulls()}) > 1:
        raise InputError(
            f"{first_paths[0]} and {second_paths[0]} were scored against different reference answers. Score "
            "the older one again."
        )
    is_common = pl.select(pl.all_horizontal(rows["correct"].is_not_null() for rows in runs)).to_series()
    if not is_common.any():
        raise InputError(f"{first_paths[0]} and {second_paths[0]} have no scored question in common.")
    first_runs, second_runs = (
        [rows.filter(is_common) for rows in side] for side in (first_runs, second_runs)
    )
    # Integer scores from 0 to `scale` make a tie exactly zero, where a sum of thirds would not be.
    scale = len(first_runs) * len(second_runs)
    first_scores = _count_correct_seeds(first_runs) * len(second_runs)
    second_scores = _count_correct_seeds(second_runs) * len(first_runs)
    differences = second_scores - first_scores
    # A run may have been scored before the table had a patient column.
    cluster_keys = get_cluster_keys(max(first_runs + second_runs, key=lambda rows: rows["patient"].count()))
    interval = compute_bootstrap_interval(cluster_keys, differences)
    p_value = compute_p_value(cluster_keys, differences) if interval else None
    first_accuracy, second_accuracy, difference = (
        100 * float(values.sum()) / (scale * len(values))
        for values in (first_scores, second_scores, differences)
    )
    omitted_count = questions.height - len(differences)
    return Comparison(
        len(differences),
        first_accuracy,
        second_accuracy,
        difference,
        interval and [bound / scale for bound in interval],
        p_value,
        metric,
        omitted_count,
    )


def has_graph_answers(paths: Sequence[Path]) -> bool:
    """Return whether any run of `paths` answers from the graph. An external system does not."""
    files = (_get_predictions_file(path).with_name("details.json") for path in paths)
    return any(file.is_file() and read_json(file).get("graph_answers") for file in files)


def resolve_run_paths(path: Path) -> list[Path]:
    """Return `[path]` if it exists, and otherwise every sibling named `<path>-<seed>`."""
    if path.exists():
        return [path]
    pattern = re.compile(rf"{re.escape(path.name)}-\d+")
    return sorted(sibling for sibling in path.parent.glob("*-*") if pattern.fullmatch(sibling.name)) or [path]


def count_missing_predictions(path: Path) -> int:
    """Return the number of questions without a prediction, in a run that `compare_runs` can read."""
    file = _get_predictions_file(path)
    # A private run's rows in reports/ omit `prediction`, but its metrics.json has the count.
    if (metrics_file := file.with_name("metrics.json")).is_file():
        return read_json(metrics_file).get("unanswered", 0)
    return pl.read_ndjson(file.read_bytes(), schema={"prediction": pl.String}).filter(prediction="").height


def _get_predictions_file(path: Path) -> Path:
    return path / "predictions.jsonl" if path.is_dir() else path


def _count_correct_seeds(runs: Sequence[pl.DataFrame]) -> pl.Series:
    columns = (rows["correct"].cast(pl.Int64).alias(str(index)) for index, rows in enumerate(runs))
    return pl.select(pl.sum_horizontal(columns)).to_series()


def _read_scored_rows(path: Path, content_type: str | None, network_alone: bool, metric: str) -> pl.DataFrame:
    file = _get_predictions_file(path)
    try:
        rows = pl.read_ndjson(file.read_bytes(), schema=REQUIRED_COLUMNS | OPTIONAL_COLUMNS)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{file}: cannot be read as a run's predictions. Specify a run directory in reports/."
        ) from error
    if not rows["correct"].count() or rows.select(*REQUIRED_COLUMNS).null_count().sum_horizontal().item():
        raise InputError(
            f"{file}: every row requires id, image, correct. Score the file first: "
            "kgvqa score FILE --dataset NAME --out DIRECTORY."
        )
    # Rows are paired by rank, so that a file from `export_scores` can be compared with any other.
    question_set = pl.col("question_set").fill_null(hash_question_set(rows))
    rows = rows.with_columns(question_set, rank_values("id"))
    if content_type:
        content_types = ", ".join(rows["content_type"].drop_nulls().unique().sort()) or "none"
        rows = rows.filter(pl.col("content_type").str.to_lowercase() == content_type.lower())
        if rows.is_empty():
            raise InputError(
                f'{file}: no question has the content type "{content_type}". Available: {content_types}.'
            )
    column = METRIC_COLUMNS[metric]
    if rows[column].null_count() > rows["correct"].null_count():
        raise InputError(
            f"{file}: has no {column} column, which {metric} requires. Score it again with `dvc repro` or "
            "`kgvqa score`, or use --metric accuracy."
        )
    is_correct = pl.coalesce(f"network_{column}", column) if network_alone else pl.col(column)
    # A validation question may occur in several folds.
    return rows.with_columns(correct=is_correct).sort("id", "fold")
