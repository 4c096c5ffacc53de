"""Every setting that a study varies changes the loss."""

from dataclasses import replace

import pytest
import torch

from tests.model_factory import create_caption_inputs, create_question_samples


def is_loss_different(reference_model, variant_model, *inputs):
    """Compare the losses on the collator `inputs`, after copying common parameters to `variant_model`."""
    shapes = {name: parameter.shape for name, parameter in variant_model.named_parameters()}
    common_parameters = {
        name: p for name, p in reference_model.named_parameters() if shapes.get(name) == p.shape
    }
    variant_model.load_state_dict(common_parameters, strict=False)
    return not torch.equal(
        *(model(model.create_collator()(*inputs))["loss"] for model in (reference_model, variant_model))
    )


@pytest.mark.parametrize(
    "overrides",
    [
        {"qq_former": False}, {"graph": False}, {"interaction": "none"}, {"interaction": "attention"},
        {"alpha": 0}, {"beta": 0}, {"alpha": 0.4}, {"beta": 0.1}, {"eta": 0.3}, {"theta": 0.3}, {"layers": 2},
        {"gat_layers": 2}, {"mamba": {"d_state": 4, "blocks": 1}}, {"control": "shuffled_edges"},
        {"control": "random_nodes"}, {"blind_contrast": True}, {"node_residual": True},
        {"loss": "cross_entropy"}, {"answer_vocabulary": True}, {"lookup": True},
    ],
    ids=str,
)  # fmt: skip
def test_setting_changes_kg_cmi_loss(model_factory, overrides):
    models = model_factory.create_model("kg_cmi"), model_factory.create_model("kg_cmi", **overrides)
    assert is_loss_different(*models, create_question_samples())


@pytest.mark.parametrize(
    "overrides",
    [
        {"type_prompt": False}, {"short_prompt": True}, {"answer_vocabulary": True}, {"gate": True},
        {"word_dropout": 0.5}, {"label_smoothing": 0.1},
    ],
    ids=str,
)  # fmt: skip
def test_setting_changes_mmcap_loss(model_factory, overrides):
    models = (model_factory.create_model("mmcap", **settings).train() for settings in ({}, overrides))
    assert is_loss_different(*models, replace(create_question_samples(), seed=0))


@pytest.mark.parametrize(
    "overrides",
    [
        {"knowledge": False},
        {"graph_layers": 0},
        {"graph_layers": 1},
        {"random_nodes": True},
        {"caption_vocabulary": True},
    ],
    ids=str,
)
def test_setting_changes_stage_one_loss(model_factory, overrides):
    models = model_factory.create_stage_one(), model_factory.create_stage_one(**overrides)
    assert is_loss_different(*models, *create_caption_inputs())


@pytest.mark.parametrize(("name", "is_training"), [("kg_cmi", False), ("mmcap", True)])
def test_equal_settings_give_equal_loss(model_factory, name, is_training):
    models = (model_factory.create_model(name).train(is_training) for _ in range(2))
    assert not is_loss_different(*models, replace(create_question_samples(), seed=0))
