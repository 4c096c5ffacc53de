"""Run a model on a table of questions. Its inputs are only each row's image, question and choices."""

import math
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from ..data.facts import FACTS_TYPE
from ..data.images.image_cache import ImageCache
from ..json_io import write_json
from ..models.feature_caches import create_feature_caches
from ..postprocessing.predictor import Predictor, predict_rows
from .baselines import shuffle_images

FLOP_SAMPLE_SIZE = 4
COPIED_COLUMNS = ("id", "image", "question", "answer", "answers", "choices", "answer_type", "content_type")


def write_predictions(
    predictor: Predictor,
    rows: pl.DataFrame,
    images: pl.DataFrame,
    existing_caches: Mapping[str, ImageCache],
    model_digest: str,
    output_directory: Path,
) -> None:
    """Write predictions.parquet and summary.json, from which every metric is computed.

    Args:
        predictor: The loaded model and its postprocessing.
        rows: The questions to answer.
        images: The dataset's image index, with file locations.
        existing_caches: The image caches of earlier stages, by encoder name.
        model_digest: Recorded so that a model change invalidates the downstream stages.
        output_directory: The directory to write to.
    """
    questions = rows["question"].to_list()
    predictor.collator.validate_questions(questions, [f"Question {id_}" for id_ in rows["id"]])
    images = images.join(rows, on="image", how="semi").sort("image")
    with TemporaryDirectory() as directory:
        caches = create_feature_caches(
            predictor.model.image_encoders, images, Path(directory), existing_caches
        )
        gigaflops = count_gigaflops(predictor, caches, rows)
        predictor.collator = predictor.model.create_collator(questions)
        answers = predict_rows(predictor, caches, rows)
        shuffled_answers = predict_rows(predictor, caches, shuffle_images(rows))

    shuffled_predictions = [answer.scored_text if images.height > 1 else None for answer in shuffled_answers]
    output_directory.mkdir(parents=True, exist_ok=True)
    rows.select(
        *COPIED_COLUMNS,
        prediction=pl.Series([answer.answer for answer in answers]),
        confidence=pl.Series([answer.confidence for answer in answers], dtype=pl.Float64),
        in_distribution=pl.Series([answer.in_distribution for answer in answers]),
        abstained=pl.Series([answer.abstained for answer in answers]),
        reason=pl.Series([answer.reason for answer in answers], dtype=pl.String),
        query=pl.Series([answer.query and str(answer.query) for answer in answers], dtype=pl.String),
        facts=pl.Series([answer.to_dict()["facts"] for answer in answers], dtype=FACTS_TYPE),
        network_prediction=pl.Series([answer.network_answer for answer in answers]),
        shuffled_prediction=pl.Series(shuffled_predictions, dtype=pl.String),
    ).write_parquet(output_directory / "predictions.parquet")
    summary = {
        "gigaflops": gigaflops,
        "has_reranker": predictor.reranker is not None,
        "has_graph_answers": predictor.has_graph_answers,
        "reranker_dropped": predictor.reranker_settings.is_enabled and not predictor.reranker,
        "is_zero_shot": predictor.model.is_zero_shot,
        "model_digest": model_digest,
    }
    write_json(output_directory / "summary.json", summary)


def count_gigaflops(predictor: Predictor, caches: Mapping[str, ImageCache], rows: pl.DataFrame) -> float:
    """Count the matrix products and convolutions after the image encoder, for a batch of one question."""
    sample = rows.gather_every(math.ceil(rows.height / FLOP_SAMPLE_SIZE))
    if predictor.graph_answerer:
        predictor.graph_answerer.prepare_inference()
    # The counter does not support the fused attention kernel.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as flop_counter:
        for row in sample.iter_slices(1):
            predict_rows(predictor, caches, row)
    return flop_counter.get_total_flops() // sample.height / 1e9
