from types import SimpleNamespace

import polars as pl

from pipeline.postprocessing.config import RerankerSettings
from pipeline.postprocessing.predictor import Predictor
from pipeline.postprocessing.reranker import fit_reranker
from tests.model_factory import EXAMPLES, IMAGE_IDS, create_pixels

RERANKER_SETTINGS = RerankerSettings(recall=20, quote=True)
TRAINING_ROWS = pl.DataFrame(
    {
        "image": list(map(str, IMAGE_IDS)),
        "question": EXAMPLES.questions,
        "answer": EXAMPLES.answers,
        "answer_type": EXAMPLES.answer_types,
        "content_type": EXAMPLES.content_types,
    }
)


def create_reranking_predictor(model, rows=TRAINING_ROWS, settings=RERANKER_SETTINGS):
    cache = SimpleNamespace(read=lambda keys: create_pixels(3)[list(map(int, keys))].numpy())
    reranker = fit_reranker(settings, model, rows, dict.fromkeys(model.image_encoders, cache), seed=0)
    return Predictor(model, model.create_collator(), settings, reranker)
