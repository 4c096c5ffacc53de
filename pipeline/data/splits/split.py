"""Assign each question to a partition (the `part` column): train, validation or test."""

import math
from dataclasses import dataclass

import polars as pl

from ...errors import InputError
from ..answers import normalize_answer
from ..tables.table_io import abbreviate_text
from .config import SplitConfig
from .files import read_partitions
from .folds import concat_folds
from .groups import compute_shuffled_ranks, group_by_image, group_by_question

DEFAULT_FRACTIONS = (0.7, 0.15, 0.15)
VALIDATION_FRACTION = 0.15  # of the training groups, if the split has no validation rows
MAX_SKIPPED_FRACTION = 0.2  # a higher fraction indicates a wrong image directory or answer column
MAX_ERROR_EXAMPLES = 3

PARTITION = pl.col("part")
TRAIN, VALIDATION, TEST = pl.lit("train"), pl.lit("validation"), pl.lit("test")


@dataclass(frozen=True)
class SplitResult:
    rows: pl.DataFrame
    """Under `kfold` without `fold`, the rows of every fold's split in sequence, with a `fold` column."""
    skipped: pl.DataFrame
    """`id`, `image`, `part` (null if the row was never assigned) and `reason` of each excluded row."""


def split_questions(config: SplitConfig, rows: pl.DataFrame, images: pl.DataFrame) -> SplitResult:
    """Partition a dataset's `rows`, given its image index `images`.

    Raises:
        InputError: If a partition is empty, a test row is invalid, or `MAX_SKIPPED_FRACTION` is exceeded.
    """
    if fold_count := config.cross_validation_folds:
        results = [
            split_questions(config.model_copy(update={"fold": fold}), rows, images)
            for fold in range(fold_count)
        ]
        # Invalid rows are excluded before partitioning, so every fold skips the same ones.
        return SplitResult(
            concat_folds({k: result.rows for k, result in enumerate(results)}), results[0].skipped
        )

    rows = _select_edition(config, rows).sort("image", "question", "answer", "id")
    excluded_rows = rows.clear().with_columns(reason=pl.lit(None, pl.String))
    if config.split in ("by_image", "by_fact", "kfold"):
        # Exclude invalid rows first. Otherwise one missing image would fail one fold of every k-fold run.
        rows, invalid_rows = _exclude_invalid_rows(rows.with_columns(part=pl.lit(None, pl.String)), images)
        if config.split == "by_fact":
            rows, excluded_rows = _exclude_shared_patients(_split_by_fact(config, rows))
        else:
            rows = _split_by_image(config, rows, images)
    else:
        if config.lists:
            rows = rows.with_columns(part=read_partitions(config.lists, rows))
            excluded_rows = rows.filter(PARTITION.is_null()).with_columns(
                reason=pl.lit("in none of the lists")
            )
            rows = rows.drop_nulls("part")
        if config.trained_on:
            rows = _select_test_rows(rows)
        else:
            _check_all_assigned(rows)
        rows, invalid_rows = _exclude_invalid_rows(rows, images)

    if not config.trained_on:
        _check_partitions_nonempty(config, rows)
        if "validation" not in rows["part"]:
            rows = _hold_out_validation(rows, images, config.seed)
        rows = _subsample_training_rows(rows, config.train_fraction, config.seed)

    skipped_rows = pl.concat([invalid_rows, excluded_rows])
    return SplitResult(rows, skipped_rows.select("id", "image", "part", "reason"))


def _select_edition(config: SplitConfig, rows: pl.DataFrame) -> pl.DataFrame:
    edition_rows = rows.filter(edition=config.edition).drop("edition")
    if config.edition == "mevf" and edition_rows.is_empty():
        raise InputError(
            "the split mevf requires VQA-RAD's MEVF files. Add trainset.json and testset.json to the dataset "
            "directory, or choose another split."
        )
    if "official" not in rows["edition"]:
        raise InputError(
            "only VQA-RAD's MEVF files are present. Their training rows paraphrase most test questions, and "
            'only the official JSON identifies which. Add "VQA_RAD Dataset Public.json" to the dataset '
            "directory: `kgvqa download vqa_rad --to DIRECTORY` downloads it."
        )
    return edition_rows


def _select_test_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the dataset's test rows, or all its rows if none is assigned to test."""
    return rows.filter(PARTITION == TEST) if "test" in rows["part"] else rows.with_columns(part=TEST)


def _check_all_assigned(rows: pl.DataFrame) -> None:
    unassigned_rows = rows.filter(PARTITION.is_null())
    if unassigned_rows.height == rows.height:
        raise InputError("the dataset has no predefined split. Set split to by_image, kfold or file.")
    if unassigned_rows.height:
        raise InputError(
            f"question {unassigned_rows['id'][0]} has no split ({unassigned_rows.height} in total have "
            "none). Complete the split column, or set split to by_image, kfold or file."
        )


def _check_partitions_nonempty(config: SplitConfig, rows: pl.DataFrame) -> None:
    for partition in ("train", "test"):
        if partition not in rows["part"]:
            raise InputError(
                f"the split {config.split} has no valid {partition} questions. Add some, or choose another "
                "split: by_image creates every partition, and test_only requires no training rows."
            )


def _exclude_invalid_rows(rows: pl.DataFrame, images: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the rows that have an answer and a loadable image, and the other rows with a `reason`."""
    answer_error = pl.when(pl.col("answer").fill_null("").str.strip_chars() == "").then(pl.lit("no answer"))
    rows = rows.join(images.select("image", "problem"), on="image", how="left", maintain_order="left")
    rows = rows.with_columns(reason=pl.coalesce("problem", answer_error)).drop("problem")
    invalid_rows = rows.drop_nulls("reason")

    if (test_rows := invalid_rows.filter(PARTITION == TEST)).height:
        raise InputError(
            f"{test_rows.height} of the test questions cannot be scored: {_format_examples(test_rows)}. "
            "Test questions are never skipped: fix them, or omit them from the lists of `split: file`."
        )
    non_test_count = rows.filter(PARTITION.ne_missing(TEST)).height
    if invalid_rows.height > MAX_SKIPPED_FRACTION * non_test_count:
        raise InputError(
            f"{invalid_rows.height} of {non_test_count} questions are invalid, and at most "
            f"{MAX_SKIPPED_FRACTION:.0%} may be skipped: {_format_examples(invalid_rows)}. "
            "Check the image directory and the answer column."
        )
    return rows.filter(pl.col("reason").is_null()).drop("reason"), invalid_rows


def _format_examples(invalid_rows: pl.DataFrame) -> str:
    examples = invalid_rows.select("id", "image", "reason").head(MAX_ERROR_EXAMPLES).rows()
    text = "; ".join(
        abbreviate_text(f"question {row_id} on {image} ({reason})") for row_id, image, reason in examples
    )
    omitted_count = invalid_rows.height - len(examples)
    return f"{text}; and {omitted_count} more" if omitted_count else text


def _split_by_image(config: SplitConfig, rows: pl.DataFrame, images: pl.DataFrame) -> pl.DataFrame:
    ranks = compute_shuffled_ranks(group_by_image(rows, images), config.seed, salt="parts")
    group_count, min_group_count = ranks.n_unique(), max(3, config.folds or 0)
    if group_count < min_group_count:
        raise InputError(
            f"the split {config.split} requires at least {min_group_count} distinct images (or patients, if "
            f"known), and the dataset has {group_count}. Add data, or choose another split."
        )
    if config.folds:
        is_test = ranks % config.folds == config.fold
        return rows.with_columns(part=pl.when(is_test).then(TEST).otherwise(TRAIN))
    return rows.with_columns(part=_assign_by_fractions(config, ranks))


def _split_by_fact(config: SplitConfig, rows: pl.DataFrame) -> pl.DataFrame:
    """Assign all questions with the same `fact` to one partition, and those without a fact to training."""
    fact_rows = rows.drop_nulls("fact")
    facts = fact_rows["fact"].map_elements(normalize_answer, pl.String)
    ranks = compute_shuffled_ranks(facts, config.seed, salt="facts")
    if ranks.n_unique() < 3:
        raise InputError(
            f"the split by_fact requires at least 3 facts, and the dataset has {ranks.n_unique()}. Use SLAKE "
            "or a table with a fact column, or choose another split."
        )
    assignments = fact_rows.select("id", fact_partition=_assign_by_fractions(config, ranks))
    rows = rows.join(assignments, on="id", how="left", maintain_order="left")
    return rows.with_columns(part=pl.col("fact_partition").fill_null(TRAIN)).drop("fact_partition")


def _exclude_shared_patients(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return patient-disjoint partitions (priority: test, validation, training), and the excluded rows."""
    patient = pl.col("patient").fill_null(pl.col("patient").min().over("image"))
    priority = PARTITION.replace_strict({"train": 0, "validation": 1, "test": 2}, return_dtype=pl.Int8)
    priorities = rows.select(patient, priority=priority)
    is_kept = priorities.select(
        pl.col("patient").is_null() | (pl.col("priority") == pl.col("priority").max().over("patient"))
    ).to_series()
    excluded_rows = rows.filter(~is_kept).with_columns(reason=pl.lit("patient is in another partition"))
    rows = rows.filter(is_kept)
    if excluded_rows.height and "train" not in rows["part"]:
        raise InputError(
            "the split by_fact leaves no training questions, because every patient has a question about a "
            "held-out fact. Reduce the validation and test `fractions`, or set split to by_image."
        )
    return rows, excluded_rows


def _assign_by_fractions(config: SplitConfig, ranks: pl.Series) -> pl.Expr:
    _, validation_count, test_count = (
        _compute_sample_size(ranks, fraction) for fraction in config.fractions or DEFAULT_FRACTIONS
    )
    is_test, is_held_out = ranks < test_count, ranks < test_count + validation_count
    return pl.when(is_test).then(TEST).when(is_held_out).then(VALIDATION).otherwise(TRAIN)


def _hold_out_validation(rows: pl.DataFrame, images: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Hold out training rows for validation, grouped by patient or image.

    If most test images occur in training, group by question instead, to match the test distribution.
    """
    train_rows = rows.filter(PARTITION == TRAIN)
    test_images = set(rows.filter(PARTITION == TEST)["image"])
    is_by_question = len(test_images & set(train_rows["image"])) > len(test_images) / 2
    group_keys = group_by_question(train_rows) if is_by_question else group_by_image(train_rows, images)
    ranks = compute_shuffled_ranks(group_keys, seed, salt="carve")
    if ranks.n_unique() < 2:
        unit = "question" if is_by_question else "image or patient"
        raise InputError(f"training has only one {unit}, so none remains for validation. Add training data.")
    validation_ids = train_rows["id"].filter(ranks < _compute_sample_size(ranks, VALIDATION_FRACTION))
    is_validation = pl.col("id").is_in(validation_ids.implode())
    return rows.with_columns(part=pl.when(is_validation).then(VALIDATION).otherwise(PARTITION))


def _subsample_training_rows(rows: pl.DataFrame, fraction: float, seed: int) -> pl.DataFrame:
    """Subsample a prefix of a seeded permutation, so that the samples of increasing `fraction` are nested."""
    train_rows = rows.filter(PARTITION == TRAIN)
    ranks = compute_shuffled_ranks(group_by_question(train_rows), seed, salt="thin")
    dropped_ids = train_rows["id"].filter(ranks >= _compute_sample_size(ranks, fraction))
    return rows.filter(~pl.col("id").is_in(dropped_ids.implode()))


def _compute_sample_size(ranks: pl.Series, fraction: float) -> int:
    """Return `fraction` of the number of groups, rounded half up, and at least 1."""
    return max(1, math.floor(fraction * ranks.n_unique() + 0.5))
