"""Measure the leakage between a split's test rows and the training data."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from ..answers import normalize_answer
from ..images.deduplication import cluster_duplicates, count_matched_targets
from .folds import concat_folds, partition_by_fold

ROW_FLAGS = ("image_in_training", "patient_in_training", "question_in_training", "leaked", "unseen_answer")


@dataclass(frozen=True)
class AuditResult:
    summary: dict[str, Any]
    """Aggregate counts, without any text from the dataset."""
    rows: pl.DataFrame
    """`id` and the leakage flags of each test row."""


def audit_split(
    rows: pl.DataFrame,
    images: pl.DataFrame,
    caption_images: pl.DataFrame,
    trained_on: tuple[pl.DataFrame, pl.DataFrame] | None = None,
) -> AuditResult:
    """Flag and count the test rows whose patient, image, question or answer occurs in training.

    If `rows` has folds, each is audited against its own training rows. The summary then has the sums over
    folds, and each fold's counts under `folds`.

    Args:
        rows: The split's rows.
        images: The dataset's image index.
        caption_images: The concatenated image indexes of the pretraining sources.
        trained_on: The rows and image index of the training dataset, if it is a different dataset.
    """
    if "fold" in rows:
        rows_by_fold = partition_by_fold(rows).items()
        return _merge_audits(
            {k: audit_split(fold_rows, images, caption_images) for k, fold_rows in rows_by_fold}
        )

    source_rows, source_images = trained_on or (rows, images)
    test_rows = _normalize_rows(rows).filter(pl.col("part") == "test")
    # Validation rows count as training rows: they select the checkpoint, and a refit trains on them.
    train_rows = _normalize_rows(source_rows).filter(pl.col("part") != "test")
    test_images, train_images = _assign_clusters(
        images.join(test_rows, on="image", how="semi"), source_images.join(train_rows, on="image", how="semi")
    )
    test_rows = test_rows.join(test_images, on="image", how="left", maintain_order="left")
    train_rows = train_rows.join(train_images, on="image", how="left")

    def has_match(other_rows: pl.DataFrame, *columns: str) -> pl.Expr:
        return pl.col("id").is_in(test_rows.join(other_rows, on=columns, how="semi")["id"].implode())

    flags = test_rows.select(
        "id",
        image_in_training=has_match(train_rows, "cluster"),
        patient_in_training=has_match(train_rows, "patient"),
        repeated=has_match(train_rows, "cluster", "question"),
        reworded=has_match(train_rows, "cluster", "rewording"),
        # A training question equals this row's `question_frame`, with the same image and answer.
        templated=has_match(
            train_rows.with_columns(question_frame="question"), "cluster", "question_frame", "answer"
        ),
        unseen_answer=~pl.col("id").is_in(_find_seen_answers(test_rows, train_rows)["id"].implode()),
    )
    flags = flags.with_columns(question_in_training=pl.any_horizontal("repeated", "reworded", "templated"))
    flags = flags.with_columns(leaked=pl.col("question_in_training") | pl.col("patient_in_training"))

    test_patients, train_patients = (set(table["patient"].drop_nulls()) for table in (test_rows, train_rows))
    summary = {
        "test_questions": test_rows.height,
        "test_images": test_images.height,
        "test_images_in_training": test_images.join(train_images, on="cluster", how="semi").height,
        "test_images_in_training_by_name": test_images.join(train_images, on=["image", "cluster"]).height,
        "test_images_in_pretraining_sources": count_matched_targets(
            caption_images, images.join(test_images, on="image", how="semi")
        ),
        "test_patients": len(test_patients) or None,
        "test_patients_in_training": (
            len(test_patients & train_patients) if test_patients and train_patients else None
        ),
        "leaked_questions": int(flags["leaked"].sum()),
        "reworded_questions": int(flags["reworded"].sum()),
        "templated_questions": int(flags["templated"].sum()),
        "repeated_questions": int(flags["repeated"].sum()),
        "unseen_answers": int(flags["unseen_answer"].sum()),
    }
    return AuditResult(summary, flags.select("id", *ROW_FLAGS))


def _merge_audits(audits: dict[int | None, AuditResult]) -> AuditResult:
    summaries = [audit.summary for audit in audits.values()]
    totals: dict[str, Any] = {}
    for key in summaries[0]:
        counts = [summary[key] for summary in summaries if summary[key] is not None]
        totals[key] = sum(counts) if counts else None
    flags = concat_folds({fold: audit.rows for fold, audit in audits.items()})
    return AuditResult(totals | {"folds": summaries}, flags)


def _normalize_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Normalize the text columns, and fill a null `patient` from another row of the same image."""
    return rows.with_columns(
        pl.col("question", "question_frame", "answer").map_elements(normalize_answer, pl.String),
        pl.col("patient").fill_null(pl.col("patient").min().over("image")),
    )


def _assign_clusters(test_images: pl.DataFrame, train_images: pl.DataFrame) -> list[pl.DataFrame]:
    """Return `image` and `cluster` for `test_images` and for `train_images`, clustered jointly."""
    images = pl.concat(index.select("image", "signature") for index in (test_images, train_images))
    clusters = pl.Series(cluster_duplicates(images["signature"].to_list()), dtype=pl.Int64)
    images = images.select("image", cluster=clusters)
    return [images.head(test_images.height), images.slice(test_images.height)]


def _find_seen_answers(test_rows: pl.DataFrame, train_rows: pl.DataFrame) -> pl.DataFrame:
    """Return `id` and `answer` for each valid test answer that is a training label."""
    answers = test_rows.select("id", "answer")
    if "answers" in test_rows.columns:
        alternatives = test_rows.select("id", answer="answers").explode("answer")
        answers = answers.vstack(
            alternatives.with_columns(pl.col("answer").map_elements(normalize_answer, pl.String))
        )
    return answers.join(train_rows, on="answer", how="semi")
