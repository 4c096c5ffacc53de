"""Every model's training step can be padded, compiled as one graph, and run without host synchronization."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers as hf
from torch.testing import assert_close

from pipeline.data.batching.batches import map_tensors
from pipeline.registry import get_model_class
from pipeline.training.optimizer import set_training_mode
from pipeline.training.shapes import ShapeBuckets
from tests.model_factory import create_caption_inputs, create_question_samples
from tests.pipeline.models.helpers import MODEL_VARIANTS, create_variant, perturb_parameters
from tests.tiny_checkpoints import ENCODER_SIZES, save_vision_checkpoint

PAPER_VARIANTS = ["stage_one-resnet", "mmcap", "kg_cmi-clip"]
VARIANTS = ["stage_one", "stage_one-resnet", "kg_cmi-clip"]
VARIANTS += [
    variant for variant, (name, _) in MODEL_VARIANTS.items() if get_model_class(name).supports_compilation
]


def create_model_and_batches(model_factory, variant, directory):
    """Return a model, a batch, the same batch for a compiled step, and a batch with other sizes."""
    overrides = {}
    if variant.endswith(("resnet", "clip")):
        network = (
            hf.ResNetModel(hf.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1]))
            if variant.endswith("resnet")
            else hf.CLIPVisionModel(hf.CLIPVisionConfig(image_size=16, patch_size=8, **ENCODER_SIZES))
        )
        save_vision_checkpoint(network, directory)
        overrides = {"vision": {"checkpoint": str(directory), "size": 32, "train": True}}
    if variant.startswith("stage_one"):
        model = model_factory.create_stage_one(**overrides)
        collator, (images, captions, concepts) = model.create_collator(), create_caption_inputs()
        batch = collator(images, captions, concepts)
        return model, batch, batch, collator(images, ["CT", "MR", "US"], [[], [], []])
    if overrides:
        model = model_factory.create_model("kg_cmi", adapter_prefix=False, **overrides)
    else:
        model = create_variant(model_factory, variant)
    collator, samples = model.create_collator(), create_question_samples(encoders=model.image_encoders)
    closed_samples = create_question_samples([1, 3, 1, 3], model.image_encoders)
    compiled_batches = (collator(replace(rows, is_compiled=True)) for rows in (samples, closed_samples))
    return model, collator(samples), *compiled_batches


def pad_every_axis(batch, extra_size=8):
    return ShapeBuckets(ShapeBuckets.fit([batch]).capacities + extra_size).pad_batch(batch)


def compute_losses_and_gradients(model, batch):
    losses, parameters = model(batch), [p for p in model.parameters() if p.requires_grad]
    return losses, torch.autograd.grad(losses["loss"], parameters, materialize_grads=True)


def list_shapes(batch):
    shapes = []
    map_tensors(batch, lambda tensor, _: shapes.append(tuple(tensor.shape)))
    return shapes


@pytest.mark.parametrize("variant", VARIANTS)
def test_padding_changes_neither_loss_nor_gradients(model_factory, tmp_path, variant):
    model, batch, compiled_batch, other_batch = create_model_and_batches(model_factory, variant, tmp_path)
    perturb_parameters(model, std=0.05)
    for unpadded_batch, source_batch in ((batch, compiled_batch), (other_batch, other_batch)):
        padded_batch = pad_every_axis(source_batch)
        assert sum(map(np.prod, list_shapes(padded_batch))) > sum(map(np.prod, list_shapes(source_batch)))
        actual, expected = (compute_losses_and_gradients(model, x) for x in (padded_batch, unpadded_batch))
        assert_close(actual, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("variant", VARIANTS)
def test_batches_of_one_bucket_have_equal_shapes(model_factory, tmp_path, variant):
    _, _, *batches = create_model_and_batches(model_factory, variant, tmp_path)
    bucket = ShapeBuckets(ShapeBuckets.fit(batches).capacities[-1:])
    assert list_shapes(batches[0]) != list_shapes(batches[1])
    assert list_shapes(bucket.pad_batch(batches[0])) == list_shapes(bucket.pad_batch(batches[1]))


@pytest.mark.parametrize("variant", VARIANTS)
def test_training_step_runs_on_meta_device(model_factory, tmp_path, variant):
    """Reading a value, a data-dependent shape and a tensor left on the CPU all raise on this device."""
    model, _, batch, _ = create_model_and_batches(model_factory, variant, tmp_path)
    meta_model = copy.deepcopy(model).to("meta")
    set_training_mode(meta_model)
    losses, gradients = compute_losses_and_gradients(
        meta_model, pad_every_axis(batch).to(torch.device("meta"))
    )
    assert {tensor.device.type for tensor in (*losses.values(), *gradients)} == {"meta"}


@pytest.mark.parametrize(
    "variant",
    [
        name if name in (*PAPER_VARIANTS, "baseline") else pytest.param(name, marks=pytest.mark.slow)
        for name in VARIANTS
    ],
)
def test_training_step_compiles_once_as_full_graph(model_factory, tmp_path, variant):
    model, _, batch, other_batch = create_model_and_batches(model_factory, variant, tmp_path)
    set_training_mode(model)
    torch.compiler.reset()
    compiled_model = torch.compile(model, backend="eager", fullgraph=True)
    capacities = ShapeBuckets.fit([batch, other_batch]).capacities[-1:]
    shapes = ShapeBuckets(np.vstack([capacities, capacities + 8]))
    padded_batches = [
        ShapeBuckets(shapes.capacities[i:]).pad_batch(x) for i, x in enumerate([batch, other_batch])
    ]
    shapes.mark_dynamic_axes(padded_batches[0])
    for stance, padded_batch in zip(["default", "fail_on_recompile"], padded_batches, strict=True):
        with torch.compiler.set_stance(stance):
            actual = compute_losses_and_gradients(compiled_model, padded_batch)
        assert_close(actual, compute_losses_and_gradients(model, padded_batch), rtol=1e-3, atol=1e-4)
