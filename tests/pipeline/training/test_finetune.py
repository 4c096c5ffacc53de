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
from pipeline.training import finetune
from pipeline.training.config import FinetuningConfig
from pipeline.training.phases import FINAL
from stages.shared.images import read_located_images
from tests.pipeline.training.helpers import create_cpu_context
from tests.tiny_checkpoints import create_profile


@pytest.fixture
def run_finetuning(completed_project, checkpoints, tmp_path, monkeypatch):
    """Return a function that adds `columns` to the rows, trains KG-CMI for two steps, and reloads it."""
    monkeypatch.chdir(completed_project.root)
    profile = create_profile(checkpoints)
    resources = ModelResources(
        VisionConfig(**profile["vision"]), ARTIFACTS.stage_one, ARTIFACTS.get_organ_graph("demo")
    )
    create_model = partial(KGCMI.create, KGCMIConfig(**profile["kg_cmi"]["model"]), resources=resources)

    def train_and_reload(*columns, **overrides):
        config = FinetuningConfig(**profile["kg_cmi"]["training"] | {"steps": 2} | overrides)
        dataset = finetune.QuestionDataset(
            pl.read_parquet(ARTIFACTS.get_split_rows("demo"))
            .filter(pl.col("part") != "test")
            .with_columns(columns),
            read_located_images("questions", "demo"),
            {"vision": ImageCache(ARTIFACTS.get_image_cache("questions", "demo"))},
        )
        job, directory = (
            finetune.FinetuningJob(create_model, True, dataset, config, 0),
            Path(mkdtemp(dir=tmp_path)),
        )
        finetune.finetune_model(job, create_cpu_context(config, directory / "resume"), directory)
        return KGCMI.from_pretrained(directory / FINAL)

    return train_and_reload


def test_paraphrase_tuning_uses_only_training_rows(run_finetuning):
    def compute_encoder_weights(paraphrased_splits, use_paraphrases):
        paraphrases = pl.when(pl.col("part").is_in(paraphrased_splits)).then("Say: " + pl.col("question"))
        component_settings = {"text_encoder": {"tune": "frozen"}}
        model = run_finetuning(
            paraphrases.alias("question_frame"), rewordings=use_paraphrases, parts=component_settings
        )
        return torch.nn.utils.parameters_to_vector(model.text_encoder.parameters())

    initial_weights = compute_encoder_weights(["train"], use_paraphrases=False)
    assert not torch.equal(compute_encoder_weights(["train"], use_paraphrases=True), initial_weights)
    assert torch.equal(compute_encoder_weights(["validation"], use_paraphrases=True), initial_weights)
