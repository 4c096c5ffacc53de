"""Copy a run's scores to reports/ or studies/ without private identifiers.

Identifiers are replaced by their rank, because the hash of a file name or a medical record number can be
inverted by enumeration. Ranks preserve row pairing, grouping and order, and so the bootstrap intervals.
"""

import hashlib
import json
import shutil
from pathlib import Path

import polars as pl

from ..json_io import read_json, write_json

PRIVATE_RUN_COLUMNS = (
    "id", "image", "patient", "confidence", "in_distribution", "correct", "network_correct", "answer_type",
    "answer_type_inferred", "content_type", "question_set", "extracted_correct", "network_extracted_correct",
    "fold", "abstained",
)  # fmt: skip
LOCAL_PATH_PATTERN = r"^([/\\~]|\.\.[/\\]|[A-Za-z]:[/\\])"


def export_scores(scores_directory: Path, output_directory: Path, is_private: bool) -> Path:
    """Copy the output of `score_predictions` to `output_directory`, and return that directory.

    Patient ids are always replaced by ranks, and so are image keys that are local paths, and the values of
    each `breakdown` column that is not public.

    Args:
        is_private: If true, also replace question ids and all image keys, and omit questions and answers.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(scores_directory / "metrics.json", output_directory / "metrics.json")
    details = read_json(scores_directory / "details.json")
    for breakdown in details.get("breakdowns", {}).values():
        if not breakdown["public"]:
            ranked_scores = enumerate(breakdown["groups"].values(), 1)
            breakdown["groups"] = {f"group {rank}": scores for rank, scores in ranked_scores}
    write_json(output_directory / "details.json", details)
    rows = pl.read_ndjson((scores_directory / "predictions.jsonl").read_bytes(), infer_schema_length=None)
    rows = rows.with_columns(rank_values("patient"), question_set=pl.lit(hash_question_set(rows)))
    if is_private:
        rows = rows.with_columns(rank_values("id"), rank_values("image"))
        rows = rows.select(pl.selectors.by_name(PRIVATE_RUN_COLUMNS, require_all=False))
    elif rows["image"].str.contains(LOCAL_PATH_PATTERN).any():
        rows = rows.with_columns(rank_values("image"))
    rows.write_ndjson(output_directory / "predictions.jsonl")
    return output_directory


def hash_question_set(rows: pl.DataFrame) -> str:
    """Return one digest of all ids, images and questions, so that no single row can be brute-forced."""
    content = json.dumps(rows.select("id", "image", "question").sort("id").rows())
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def rank_values(column: str) -> pl.Expr:
    """Return the dense rank of each string in `column`, zero-padded so that ranks sort as the strings do."""
    return pl.col(column).cast(pl.String).rank("dense").cast(pl.String).str.zfill(8)
