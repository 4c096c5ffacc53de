"""The behavior required of every registered model, in each of its variants."""

from dataclasses import asdict, replace

import pytest
import torch
from torch.utils._pytree import tree_leaves

from pipeline.data.batching.batches import ImageBatch
from pipeline.postprocessing.predictor import Predictor
from tests.model_factory import EXAMPLES, create_caption_inputs, create_question_samples
from tests.pipeline.models.helpers import (
    MODEL_VARIANTS,
    compute_log_probs,
    create_predictor,
    create_variant,
    perturb_parameters,
    predict_answers,
    remove_answers,
)


@pytest.fixture(params=MODEL_VARIANTS)
def model(request, model_factory):
    return create_variant(model_factory, request.param)


def assert_all_gradients_nonzero(model, *inputs):
    batch = model.create_collator()(*inputs)
    model.train()(batch)["loss"].backward()
    parameters = {name: p for name, p in model.named_parameters() if p.requires_grad}
    assert len(parameters) > 20
    assert [name for name, p in parameters.items() if p.grad is None or not p.grad.any()] == []


def assert_only_tensors_and_numbers(batch):
    assert {type(leaf) for leaf in tree_leaves(asdict(batch))} <= {torch.Tensor, int, float, type(None)}


def test_answer_is_independent_of_padding_and_other_rows(model):
    batch_answers = predict_answers(model, create_question_samples())
    batch_log_probs = compute_log_probs(model, create_question_samples())
    for indices in ([0], [1], [2], [3, 1]):
        samples = create_question_samples(indices)
        for index, answer in zip(indices, predict_answers(model, samples), strict=True):
            assert answer.answer == batch_answers[index].answer
            assert answer.confidence == pytest.approx(batch_answers[index].confidence, rel=1e-3)
        torch.testing.assert_close(
            compute_log_probs(model, samples), batch_log_probs[indices], atol=1e-4, rtol=1e-4
        )


def test_answer_depends_on_image(model):
    samples = create_question_samples()
    inverted_samples = replace(
        samples, images={name: ImageBatch(pixels=255 - x.pixels) for name, x in samples.images.items()}
    )
    assert (compute_log_probs(model, inverted_samples) != compute_log_probs(model, samples)).all()


def test_batch_contains_no_strings(model):
    collator, samples = model.create_collator(), create_question_samples()
    assert_only_tensors_and_numbers(collator(samples))
    assert_only_tensors_and_numbers(collator(remove_answers(samples)))


def test_stage_one_batch_contains_no_strings(model_factory):
    assert_only_tensors_and_numbers(
        model_factory.create_stage_one().create_collator()(*create_caption_inputs())
    )


def test_every_trainable_parameter_receives_gradient(model):
    assert_all_gradients_nonzero(model, create_question_samples())


def test_stage_one_and_trainable_vision_encoder_receive_gradients(model_factory, checkpoints):
    vision_settings = {"checkpoint": str(checkpoints / "vit"), "size": 32, "train": True}
    assert_all_gradients_nonzero(
        model_factory.create_stage_one(vision=vision_settings), *create_caption_inputs()
    )
    model = model_factory.create_model("kg_cmi", vision=vision_settings)
    assert_all_gradients_nonzero(model, create_question_samples(encoders=model.image_encoders))
    assert any(parameter.requires_grad for parameter in model.own_vision.parameters())
    assert not any(parameter.requires_grad for parameter in model.vision.parameters())


def test_no_parameter_is_scalar(model):
    """FSDP cannot shard a zero-dimensional parameter."""
    assert [name for name, parameter in model.named_parameters() if not parameter.dim()] == []


def test_reloaded_model_gives_identical_answers(model, tmp_path):
    perturb_parameters(model, std=0.05)
    predictor, samples = create_predictor(model), remove_answers(create_question_samples())
    predictor.calibration.fit([0.9, 0.8, 0.3], [False, True, False])
    predictor.save_pretrained(tmp_path)
    assert Predictor.from_pretrained(tmp_path).predict(samples, 2) == predictor.predict(samples, 2)
    assert {path.suffix for path in tmp_path.rglob("*.*")} == {".json", ".safetensors"}


def test_runners_up_preserve_answer_and_total_confidence_is_at_most_one(model):
    samples = create_question_samples()
    for expected, answer in zip(
        predict_answers(model, samples), predict_answers(model, samples, 3), strict=True
    ):
        confidences = [runner_up.confidence for runner_up in answer.runners_up]
        assert answer.answer == expected.answer
        assert confidences and confidences == sorted(confidences, reverse=True)
        assert answer.confidence + sum(confidences) <= 1 + 1e-6
        assert answer.answer not in [runner_up.answer for runner_up in answer.runners_up]


def test_training_overfits_one_batch_and_preserves_config(model):
    original_config, samples = model.config.model_copy(deep=True), create_question_samples()
    batch = model.create_collator()(samples)
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], 0.01)
    for _ in range(60):
        optimizer.zero_grad()
        model(batch)["loss"].backward()
        optimizer.step()
    assert [answer.answer for answer in predict_answers(model, samples)] == EXAMPLES.answers
    assert model.config == original_config
