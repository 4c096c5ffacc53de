"""Render Grad-CAM overlays of correct and incorrect predictions for the report."""

from base64 import b64encode
from io import BytesIO
from pathlib import Path

import polars as pl

from ..data.accuracy import compute_exact_match
from ..data.answer_sets import list_displayed_answers
from ..data.images.image_io import load_indexed_image
from ..inference import VQAPipeline
from ..json_io import write_json

EXAMPLES_PER_GROUP = 4  # for each combination of `correct` and `answer_type`
NODES_PER_EXAMPLE = 3
THUMBNAIL_SIZE = (224, 224)
EXAMPLE_COLUMNS = ("question", "prediction", "confidence", "correct", "answer_type", "content_type", "facts")


def render_gallery(
    pipeline: VQAPipeline, predictions_directory: Path, images: pl.DataFrame, output_file: Path
) -> None:
    """Write a seeded random sample of predictions, with base64-encoded JPEG overlays, as JSON.

    Args:
        predictions_directory: The `predict` stage's output, with predictions.parquet.
        images: One row for each `image` key, with the columns that `load_indexed_image` reads.
    """
    rows = pl.read_parquet(predictions_directory / "predictions.parquet")
    sampled_rows = (
        rows.with_columns(compute_exact_match(rows, rows["prediction"]))
        .filter(pl.col("prediction") != "", ~pl.col("abstained"))  # there is no answer to attribute
        .sample(fraction=1, shuffle=True, seed=0)
        .group_by("correct", "answer_type")
        .head(EXAMPLES_PER_GROUP)
        .sort("id")
        .join(images, on="image", maintain_order="left")
    )
    examples = []
    for row in sampled_rows.to_dicts():
        explanation = pipeline.explain(
            load_indexed_image(row), row["question"], choices=row.get("choices") or ()
        )
        explanation.picture.thumbnail(THUMBNAIL_SIZE)
        buffer = BytesIO()
        explanation.picture.save(buffer, "JPEG", quality=80)
        examples.append(
            {
                **{column: row[column] for column in EXAMPLE_COLUMNS},
                "answer": " or ".join(list_displayed_answers(row.get("answers") or []) or [row["answer"]]),
                "nodes": [name for name, _ in explanation.nodes[:NODES_PER_EXAMPLE]],
                "jpeg": b64encode(buffer.getvalue()).decode(),
            }
        )
    write_json(output_file, examples)
