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
from .extracted_match import Synonyms, Verdicts, compute_extracted_match, describe_unextracted_answers
from .metrics import registry
from .metrics.breakdown import compute_group_accuracy

QUESTION_COLUMNS = ("id", "image", "patient", "question", "answer", "answers", "choices")
FOLD_COLUMN = pl.selectors.by_name("fold", require_all=False)


@dataclass(frozen=True)
class EvaluationSet:
    """The questions of one split, scored identically for kgvqa's models and for external systems.

    Attributes:
        split: "test" or "validation".
        rows: The questions to score, sorted by `fold` if there are folds. Test rows have the audit's flags.
        training_rows: Every row that a model may have been fitted on, for the question-only baseline.
        breakdown: For each `breakdown` column, whether it is `public`, and its `values` by question id.
        synonyms, verdicts: The arguments of `compute_extracted_match`.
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

    def partition(self) -> dict[int | None, Self]:
        """Return the evaluation set of each fold, or `{None: self}` without folds."""
        training_rows = partition_by_fold(self.training_rows)
        return {
            fold: replace(self, rows=rows, training_rows=training_rows[fold])
            for fold, rows in partition_by_fold(self.rows).items()
        }

    def match_extracted(self, predictions: pl.Series) -> pl.Series:
        return compute_extracted_match(self.rows, predictions, self.synonyms, self.verdicts)

    def score_rows(self, predictions: pl.Series) -> pl.DataFrame:
        """Return the columns of predictions.jsonl that depend only on the predicted answers."""
        return self.rows.select(
            *QUESTION_COLUMNS, predictions.alias("prediction"), compute_exact_match(self.rows, predictions),
            self.match_extracted(predictions), "answer_type", "answer_type_inferred", "content_type",
            FOLD_COLUMN,
        )  # fmt: skip

    def compute_metrics(self, predictions: pl.Series) -> dict[str, Any]:
        """Return the entries of metrics.json that depend only on the predicted answers, pooled over folds."""
        rows = self.rows
        is_correct = compute_exact_match(rows, predictions)
        baseline_predictions = [
            prediction
            for fold_set in self.partition().values()
            for prediction in predict_from_question_only(fold_set.training_rows, fold_set.rows)
        ]
        is_audited = "leaked" in rows
        return {
            "accuracy": summarize_accuracy(rows, is_correct),
            "extracted_accuracy": summarize_accuracy(rows, self.match_extracted(predictions)),
            "unleaked": compute_percentage(is_correct.filter(~rows["leaked"])) if is_audited else None,
            "unleaked_questions": int((~rows["leaked"]).sum()) if is_audited else None,
            "new_questions": compute_percentage(is_correct.filter(~rows["question_in_training"]))
            if is_audited
            else None,
            "question_only": compute_percentage(compute_exact_match(rows, baseline_predictions)),
            "questions": rows.height,
            "scored_on": self.split,
        }

    def compute_details(self, predictions: pl.Series, confidences: pl.Series | None = None) -> dict[str, Any]:
        """Return each non-null metric of `metrics/registry.py`, and the `breakdowns` if there are any."""
        rows = self.rows.with_columns(compute_exact_match(self.rows, predictions), prediction=predictions)
        if confidences is not None:
            rows = rows.with_columns(confidence=confidences)
        details = {name: metric(rows) for name, metric in vars(registry).items() if isfunction(metric)}
        if self.breakdown:
            rows = rows.with_columns(self.match_extracted(predictions))
            details["breakdowns"] = {
                name: {"public": column["public"], "groups": compute_group_accuracy(rows, column["values"])}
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

    def compute_run_metrics(fold_set: EvaluationSet, fold: int | None) -> dict[str, Any]:
        def compute_overall_accuracy(column: str) -> float | None:
            values = _select_fold(outputs, fold)[column]
            return None if values.has_nulls() else compute_accuracy(fold_set.rows, values)["overall"]

        validation_accuracy = None
        if validation_outputs is not None:
            validation_rows = _select_fold(validation_outputs, fold)
            validation_accuracy = compute_accuracy(validation_rows, validation_rows["prediction"])
        return fold_set.compute_metrics(_select_fold(outputs, fold)["prediction"]) | {
            "shuffled_images": compute_overall_accuracy("shuffled_prediction"),
            "network_alone": compute_overall_accuracy("network_prediction") if has_postprocessing else None,
            "validation_accuracy": validation_accuracy,
        }

    predictions, confidences = outputs["prediction"], outputs["confidence"]
    details = evaluation_set.compute_details(predictions, confidences) | {
        "gigaflops": summary["gigaflops"],
        "opinions_dropped": summary["reranker_dropped"],
    }
    scored_rows = evaluation_set.score_rows(predictions).with_columns(
        confidences,
        in_distribution=confidences.is_not_null(),
        network_correct=compute_exact_match(rows, outputs["network_prediction"]),
        network_extracted_correct=evaluation_set.match_extracted(outputs["network_prediction"]),
        facts=outputs["facts"],
    )
    _write_scores(evaluation_set, compute_run_metrics, details, scored_rows, output_directory)


def score_external_system(
    evaluation_set: EvaluationSet, predictions_by_id: Mapping[str, str], output_directory: Path
) -> None:
    """Write the same files as `score_predictions`. A question without a prediction is incorrect."""
    predictions = pl.Series([predictions_by_id.get(row_id, "") for row_id in evaluation_set.rows["id"]])
    scored_rows = evaluation_set.score_rows(predictions)

    def compute_run_metrics(fold_set: EvaluationSet, fold: int | None) -> dict[str, Any]:
        fold_predictions = _select_fold(scored_rows, fold)["prediction"]
        return fold_set.compute_metrics(fold_predictions) | {
            "unanswered": int((fold_predictions == "").sum())
        }

    details = evaluation_set.compute_details(predictions) | {
        "extraction_warning": describe_unextracted_answers(scored_rows, evaluation_set.verdicts)
    }
    _write_scores(evaluation_set, compute_run_metrics, details, scored_rows, output_directory)


def _select_fold(rows: pl.DataFrame, fold: int | None) -> pl.DataFrame:
    return rows if fold is None else rows.filter(fold=fold)


def _write_scores(
    evaluation_set: EvaluationSet,
    compute_metrics: Callable[[EvaluationSet, int | None], dict[str, Any]],
    details: dict[str, Any],
    scored_rows: pl.DataFrame,
    output_directory: Path,
) -> None:
    """Write the pooled metrics to metrics.json, and those of each fold to `folds` in details.json."""
    metrics = compute_metrics(evaluation_set, None)
    if "fold" in evaluation_set.rows:
        folds = [compute_metrics(fold_set, fold) for fold, fold_set in evaluation_set.partition().items()]
        scores = [fold_metrics["accuracy"]["overall"] for fold_metrics in folds]
        mean, deviation = round(fmean(scores), 2), round(stdev(scores), 2)
        metrics["folds"] = {"count": len(folds), "mean": mean, "deviation": deviation}
        details = details | {"folds": folds}
    write_json(output_directory / "metrics.json", metrics)
    write_json(output_directory / "details.json", details)
    scored_rows.write_ndjson(output_directory / "predictions.jsonl")
