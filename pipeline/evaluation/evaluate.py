"""Compute metrics from saved predictions. This module imports neither torch nor model code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from inspect import isfunction
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, Self

import polars as pl

from ..data.accuracy import compute_accuracy, compute_exact_match, compute_percentage, summarize_accuracy
from ..data.splits.folds import partition_by_fold
from ..errors import InputError
from ..json_io import read_json, write_json
from ..paths import VALIDATION_PREDICTIONS_FILE, ArtifactPaths
from .baselines import predict_from_question_only
from .extracted_match import Reducer, Verdicts, match_predictions
from .metrics import registry
from .metrics.breakdown import compute_group_accuracy
from .phrases import Synonyms
from .sentences import SentenceReducer

QUESTION_COLUMNS = ("id", "image", "patient", "question", "answer", "answers", "choices")
FOLD_COLUMN = pl.selectors.by_name("fold", require_all=False)
OUTPUT_COLUMNS = (
    *QUESTION_COLUMNS, "prediction", "correct", "extracted_correct", "answer_type", "answer_type_inferred",
    "content_type", FOLD_COLUMN,
)  # fmt: skip


@dataclass(frozen=True)
class EvaluationSet:
    """The questions of one split, scored identically for kgvqa's models and for external systems.

    Attributes:
        split: "test" or "validation".
        rows: The questions to score, sorted by `fold` if there are folds. Test rows have the audit's flags.
        training_rows: Every row that a model may have been fitted on, for the question-only baseline.
        breakdown: For each `breakdown` column, whether it is `public`, and its `values` by question id.
        synonyms, verdicts: The arguments of `match_predictions`.
    """

    split: str
    rows: pl.DataFrame
    training_rows: pl.DataFrame
    breakdown: Mapping[str, Any] = field(default_factory=dict)
    synonyms: Synonyms = field(default_factory=dict)
    verdicts: Verdicts = field(default_factory=dict)

    @classmethod
    def load(cls, artifacts: ArtifactPaths, dataset: str, trained_on: str, split: str) -> Self:
        """Load `split` of `dataset`, for a model that was trained on the dataset `trained_on`."""
        rows = pl.read_parquet(artifacts.get_split_rows(dataset)).filter(part=split)
        if split == "test":
            audit_rows = pl.read_parquet(artifacts.get_audit_rows(dataset)).drop(FOLD_COLUMN)
            rows = rows.join(audit_rows, on="id", how="left", maintain_order="left")
        training_rows = pl.read_parquet(artifacts.get_split_rows(trained_on))
        inputs_file = artifacts.get_scoring_inputs(dataset)
        inputs = read_json(inputs_file) if inputs_file.is_file() else {}
        return cls(
            split,
            rows,
            training_rows.filter(~pl.col("part").is_in([split, "test"])),
            inputs.get("breakdown", {}),
            inputs.get("synonyms", {}),
            {(row_id, prediction): verdict for row_id, prediction, verdict in inputs.get("verdicts", ())},
        )

    def override_matching(self, synonyms: Synonyms | None = None, verdicts: Verdicts | None = None) -> Self:
        """Return a copy in which `synonyms` replace the dataset's, and `verdicts` do for their ids."""
        judged_ids = {row_id for row_id, prediction in verdicts or {} if prediction is None}
        kept_verdicts = {key: verdict for key, verdict in self.verdicts.items() if key[0] not in judged_ids}
        return replace(
            self, synonyms=synonyms or self.synonyms, verdicts={**kept_verdicts, **(verdicts or {})}
        )

    def score_rows(self, predictions: pl.Series, reduce_sentences: Reducer | None = None) -> pl.DataFrame:
        """Return `rows` with `prediction` and the columns of `match_predictions`."""
        matches = match_predictions(self.rows, predictions, self.synonyms, self.verdicts, reduce_sentences)
        return self.rows.with_columns(*matches, prediction=predictions)

    def compute_metrics(self, scored_rows: pl.DataFrame) -> dict[str, Any]:
        """Return the entries of metrics.json for any rows of `score_rows`, pooled over folds."""
        rows, is_correct, is_audited = scored_rows, scored_rows["correct"], "leaked" in scored_rows
        training_rows = partition_by_fold(self.training_rows)
        baseline_predictions = [
            prediction
            for fold, fold_rows in partition_by_fold(rows).items()
            for prediction in predict_from_question_only(training_rows[fold], fold_rows)
        ]
        return {
            "accuracy": summarize_accuracy(rows, is_correct),
            "extracted_accuracy": summarize_accuracy(rows, rows["extracted_correct"]),
            "unleaked": compute_percentage(is_correct.filter(~rows["leaked"])) if is_audited else None,
            "unleaked_questions": int((~rows["leaked"]).sum()) if is_audited else None,
            "new_questions": compute_percentage(is_correct.filter(~rows["question_in_training"]))
            if is_audited
            else None,
            "question_only": compute_percentage(compute_exact_match(rows, baseline_predictions)),
            "questions": rows.height,
            "scored_on": self.split,
        }

    def compute_external_metrics(self, scored_rows: pl.DataFrame) -> dict[str, Any]:
        return self.compute_metrics(scored_rows) | {"unanswered": scored_rows.filter(prediction="").height}

    def compute_details(self, scored_rows: pl.DataFrame) -> dict[str, Any]:
        """Return each non-null metric of `metrics/registry.py`, and the `breakdowns` if there are any."""
        details = {name: metric(scored_rows) for name, metric in vars(registry).items() if isfunction(metric)}
        if self.breakdown:
            details["breakdowns"] = {
                name: {
                    "public": column["public"],
                    "groups": compute_group_accuracy(scored_rows, column["values"]),
                }
                for name, column in self.breakdown.items()
            }
        return {name: value for name, value in details.items() if value is not None}


def score_predictions(
    evaluation_set: EvaluationSet, predictions_directory: Path, output_directory: Path
) -> None:
    """Write metrics.json, details.json and predictions.jsonl to `output_directory`.

    Args:
        predictions_directory: The `predict` stage's output, with predictions.parquet and summary.json.

    Raises:
        InputError: If the predictions' ids or folds differ from those of `evaluation_set`.
    """
    rows = evaluation_set.rows
    outputs = pl.read_parquet(predictions_directory / "predictions.parquet")
    summary = read_json(predictions_directory / "summary.json")
    if not outputs.select("id", FOLD_COLUMN).equals(rows.select("id", FOLD_COLUMN)):
        raise InputError(
            f"{predictions_directory}: the question ids differ from those of the {evaluation_set.split} "
            "split. Run `dvc repro` to update the predictions."
        )
    validation_file = predictions_directory / VALIDATION_PREDICTIONS_FILE  # a test-only dataset has none
    validation_outputs = pl.read_parquet(validation_file) if validation_file.is_file() else None
    has_postprocessing = summary["has_reranker"] or summary["has_graph_answers"]

    def compute_run_metrics(fold_rows: pl.DataFrame, fold: int | None) -> dict[str, Any]:
        def compute_overall_accuracy(column: str) -> float | None:
            values = _select_fold(outputs, fold)[column]
            return None if values.has_nulls() else compute_accuracy(fold_rows, values)["overall"]

        validation_accuracy = None
        if validation_outputs is not None:
            validation_rows = _select_fold(validation_outputs, fold)
            validation_accuracy = compute_accuracy(validation_rows, validation_rows["prediction"])
        return evaluation_set.compute_metrics(fold_rows) | {
            "shuffled_images": compute_overall_accuracy("shuffled_prediction"),
            "network_alone": compute_overall_accuracy("network_prediction") if has_postprocessing else None,
            "validation_accuracy": validation_accuracy,
        }

    # An abstention is incorrect even if the reference is its text, "unknown".
    answers = outputs["prediction"].set(outputs["abstained"], "")
    reduce_sentences = SentenceReducer("cpu") if summary["is_zero_shot"] else None
    scored_rows = evaluation_set.score_rows(answers, reduce_sentences).with_columns(outputs["confidence"])
    details = evaluation_set.compute_details(scored_rows) | {
        "gigaflops": summary["gigaflops"],
        "opinions_dropped": summary["reranker_dropped"],
        "graph_answers": summary["has_graph_answers"],
        "zero_shot": summary["is_zero_shot"],
    }
    _write_metrics(scored_rows, compute_run_metrics, details, output_directory)
    network_rows = evaluation_set.score_rows(outputs["network_prediction"], reduce_sentences)
    scored_rows.with_columns(outputs["prediction"]).select(
        *OUTPUT_COLUMNS,
        "confidence",
        in_distribution=outputs["confidence"].is_not_null(),
        abstained=outputs["abstained"],
        reason=outputs["reason"],
        network_correct=network_rows["correct"],
        network_extracted_correct=network_rows["extracted_correct"],
        facts=outputs["facts"],
    ).write_ndjson(output_directory / "predictions.jsonl")


def score_external_system(
    evaluation_set: EvaluationSet,
    predictions_by_id: Mapping[str, str],
    output_directory: Path,
    reduce_sentences: Reducer | None = None,
) -> None:
    """Write the same files as `score_predictions`. A question without a prediction is incorrect."""
    predictions = pl.Series([predictions_by_id.get(row_id, "") for row_id in evaluation_set.rows["id"]])
    scored_rows = evaluation_set.score_rows(predictions, reduce_sentences)
    _write_metrics(
        scored_rows,
        lambda rows, _: evaluation_set.compute_external_metrics(rows),
        evaluation_set.compute_details(scored_rows),
        output_directory,
    )
    scored_rows.select(*OUTPUT_COLUMNS).write_ndjson(output_directory / "predictions.jsonl")


def _select_fold(rows: pl.DataFrame, fold: int | None) -> pl.DataFrame:
    return rows if fold is None else rows.filter(fold=fold)


def _write_metrics(
    scored_rows: pl.DataFrame,
    compute_metrics: Callable[[pl.DataFrame, int | None], dict[str, Any]],
    details: dict[str, Any],
    output_directory: Path,
) -> None:
    """Write the pooled metrics to metrics.json, and those of each fold to `folds` in details.json."""
    metrics = compute_metrics(scored_rows, None)
    if "fold" in scored_rows:
        folds = [
            compute_metrics(scored_rows.filter(fold=fold), fold)
            for fold in scored_rows["fold"].unique().sort()
        ]
        scores = [fold_metrics["accuracy"]["overall"] for fold_metrics in folds]
        metrics["folds"] = {"count": len(folds), "mean": fmean(scores), "deviation": stdev(scores)}
        details = details | {"folds": folds}
    write_json(output_directory / "metrics.json", metrics)
    write_json(output_directory / "details.json", details)
