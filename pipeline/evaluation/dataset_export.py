"""Write a dataset's splits and decoded images to a directory, as the input of another system."""

import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import polars as pl
from tqdm import tqdm

from ..data.facts import join_facts, prepend_facts, read_facts
from ..data.images.image_index import MAX_THREADS
from ..data.images.image_io import load_indexed_image
from ..data.splits.folds import partition_by_fold
from ..errors import InputError
from ..json_io import write_json
from ..paths import PARAMS_FILE, ArtifactPaths, get_fold_name
from ..privacy import protect_output
from .external import validate_dataset
from .extraction import CHOICE_LETTERS

SPLITS = ("train", "validation", "test")
EXPORTED_COLUMNS = (
    "id",
    "image",
    "question",
    "choices",
    "answer",
    "answers",
    "answer_type",
    "content_type",
    "facts",
)
IMAGES_DIRECTORY = "images"
LLAVA_IMAGE_TOKEN = "<image>"


def export_dataset(
    artifacts: ArtifactPaths, dataset: str, output_directory: Path, includes_facts: bool = False
) -> dict[str, int]:
    """Write `<split>.jsonl`, `<split>.llava.json` and PNG files, and return the row counts by file name.

    Images are decoded as for training, at their original size, and numbered: their names may identify
    patients. Git ignores everything in `output_directory`.

    A cross-validated dataset has a subdirectory for each fold. Its top-level files hold the validation and
    test questions of all folds, for a system that is not trained on them.

    With `includes_facts`, each row has its retrieved `facts`, and its prompt starts with them.

    Raises:
        InputError: If `output_directory` is not empty or cannot be hidden from git, or an image has changed.
    """
    validate_dataset(artifacts, dataset)
    if output_directory.is_file() or (output_directory.is_dir() and any(output_directory.iterdir())):
        raise InputError(f"{output_directory} is not an empty directory. Set --out to a new or empty one.")
    rows = pl.read_parquet(artifacts.get_split_rows(dataset))
    if includes_facts:
        rows = _add_facts(rows, artifacts.get_facts(dataset), dataset)
    images = (
        pl.read_parquet(artifacts.get_image_index("questions", dataset))
        .join(pl.read_parquet(artifacts.get_image_locations("questions", dataset)), on="image")
        .join(rows, on="image", how="semi")
        .sort("image")
        .with_columns(
            file=pl.format(f"{IMAGES_DIRECTORY}/{{}}.png", pl.row_index().cast(pl.String).str.zfill(6))
        )
    )
    rows = rows.with_columns(pl.col("image").replace_strict(images["image"], images["file"]))
    tables = _partition_by_file(rows)
    for name in tables:
        protect_output(output_directory / name)
    _write_images(images, output_directory)

    for name, table in tables.items():
        table = table.select(pl.selectors.by_name(EXPORTED_COLUMNS, require_all=False))
        prompts = list(map(_format_prompt, table.to_dicts()))
        if includes_facts:
            prompts = list(map(prepend_facts, read_facts(table), prompts, strict=True))
        table = table.with_columns(pl.Series("prompt", prompts, pl.String))
        file = output_directory / name
        write_json(file.with_suffix(".llava.json"), list(map(_create_conversation, table.to_dicts())))
        table.write_ndjson(file)
    return {name: table.height for name, table in tables.items()}


def _add_facts(rows: pl.DataFrame, facts_file: Path, dataset: str) -> pl.DataFrame:
    if not facts_file.is_file() or (rows := join_facts(rows, facts_file))["facts"].has_nulls():
        raise InputError(
            f"{facts_file} is missing or out of date. Set `export_facts: true` in {PARAMS_FILE}, and run "
            f"`dvc repro retrieve_facts@{dataset}`. A dataset with `trained_on` has no facts."
        )
    return rows


def _partition_by_file(rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Return the rows of each JSON Lines file, with `image` relative to that file's directory."""
    if "fold" not in rows:
        return {f"{split}.jsonl": rows.filter(part=split) for split in SPLITS}
    # No top-level train.jsonl is written, because it would contain the test questions.
    tables = {
        f"{split}.jsonl": rows.filter(part=split).unique("id", maintain_order=True)
        for split in ("validation", "test")
    }
    for fold, fold_rows in partition_by_fold(rows).items():
        assert fold is not None
        fold_tables = _partition_by_file(fold_rows.with_columns(image="../" + pl.col("image")))
        tables |= {f"{get_fold_name(fold)}/{name}": table for name, table in fold_tables.items()}
    return tables


def _write_images(images: pl.DataFrame, output_directory: Path) -> None:
    """Write a .gitignore, then each image to its `file`. On failure, delete both to allow a retry."""

    def write_image(row: Mapping[str, Any]) -> None:
        load_indexed_image(row).save(output_directory / row["file"], compress_level=1)

    (output_directory / IMAGES_DIRECTORY).mkdir(parents=True)
    # Unlike an entry in .git/info/exclude, this file still applies after the directory is moved or copied.
    (output_directory / ".gitignore").write_text("*\n")
    try:
        with ThreadPoolExecutor(MAX_THREADS) as executor:
            results = executor.map(write_image, images.iter_rows(named=True), buffersize=MAX_THREADS)
            list(tqdm(results, "Writing images", images.height, leave=False, disable=None))
    except BaseException:
        shutil.rmtree(output_directory / IMAGES_DIRECTORY)
        (output_directory / ".gitignore").unlink()
        raise


def _format_prompt(row: Mapping[str, Any]) -> str:
    """Return the question, followed by a line for each choice with the letter that `extract_answer` reads."""
    choices = zip(CHOICE_LETTERS, row.get("choices") or (), strict=False)
    return "\n".join([row["question"], *(f"{letter}. {choice}" for letter, choice in choices)])


def _create_conversation(row: Mapping[str, Any]) -> dict[str, Any]:
    # LLaVA would expect a second image if the text contained the token.
    prompt, answer = (row[column].replace(LLAVA_IMAGE_TOKEN, "< image >") for column in ("prompt", "answer"))
    turns = [{"from": "human", "value": f"{LLAVA_IMAGE_TOKEN}\n{prompt}"}, {"from": "gpt", "value": answer}]
    return {"id": row["id"], "image": row["image"], "conversations": turns}
