"""The steps of fine-tuning before and after the training loop."""

from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import polars as pl
import pytest
import torch

from pipeline.data.images.image_cache import ImageCache
from pipeline.models.base import ModelResources
from pipeline.models.kg_cmi.config import KGCMIConfig
from pipeline.models.kg_cmi.model import KGCMI
from pipeline.modules.backbone_config import VisionConfig
from pipeline.paths import ARTIFACTS
from pipeline.postprocessing import fitting
from pipeline.postprocessing.config import RerankerSettings
from pipeline.postprocessing.predictor import Predictor
from pipeline.training import finetune
from pipeline.training.config import FinetuningConfig
from stages.shared.images import read_located_images
from tests.pipeline.training.helpers import create_cpu_context
from tests.tiny_checkpoints import create_profile


@pytest.fixture
def run_finetuning(completed_project, checkpoints, tmp_path, monkeypatch):
    """Return a function that adds `columns` to the rows, trains KG-CMI for two steps, and reloads it."""
    monkeypatch.chdir(completed_project.root)
    profile = create_profile(checkpoints)
    resources = ModelResources(VisionConfig(**profile["vision"]), ARTIFACTS.stage_one, ARTIFACTS.organ_graph)
    create_model = partial(KGCMI.create, KGCMIConfig(**profile["kg_cmi"]["model"]), resources=resources)

    def train_and_reload(*columns, **overrides):
        config = FinetuningConfig(**profile["kg_cmi"]["training"] | {"steps": 2} | overrides)
        dataset = finetune.QuestionDataset(
            pl.read_parquet(ARTIFACTS.get_split_rows("demo")).with_columns(columns),
            read_located_images("questions", "demo"),
            ImageCache(ARTIFACTS.get_image_cache("questions", "demo")),
        )
        reranker_settings, directory = RerankerSettings(recall=20, quote=True), Path(mkdtemp(dir=tmp_path))
        job = finetune.FinetuningJob(create_model, True, dataset, config, reranker_settings, seed=0)
        finetune.finetune_model(job, create_cpu_context(config, directory / "resume"), directory / "model")
        return Predictor.from_pretrained(directory / "model")

    return train_and_reload


@pytest.mark.parametrize("should_refit", [False, True])
@pytest.mark.parametrize("is_worse", [False, True])
def test_reranker_is_dropped_if_worse_on_validation(run_finetuning, monkeypatch, should_refit, is_worse):
    tested_splits = []

    def record_splits(rows, answers):
        tested_splits.append(set(rows["part"]))
        return is_worse

    monkeypatch.setattr(fitting, "is_reranker_significantly_worse", record_splits)
    assert (run_finetuning(refit=should_refit).reranker is None) == is_worse
    assert tested_splits == [{"validation"}]


def test_paraphrase_tuning_uses_only_training_rows(run_finetuning):
    def compute_encoder_weights(paraphrased_splits, use_paraphrases):
        paraphrases = pl.when(pl.col("part").is_in(paraphrased_splits)).then("Say: " + pl.col("question"))
        component_settings = {"text_encoder": {"tune": "frozen"}}
        predictor = run_finetuning(
            paraphrases.alias("question_frame"), rewordings=use_paraphrases, parts=component_settings
        )
        return torch.nn.utils.parameters_to_vector(predictor.model.text_encoder.parameters())

    initial_weights = compute_encoder_weights(["train"], use_paraphrases=False)
    assert not torch.equal(compute_encoder_weights(["train"], use_paraphrases=True), initial_weights)
    assert torch.equal(compute_encoder_weights(["validation", "test"], use_paraphrases=True), initial_weights)
