"""The naive baseline computes the same results as the optimized models."""

from dataclasses import replace

import pytest
import torch

from benchmarks.naive import disable_optimizations, duplicate_images
from tests.model_factory import create_caption_inputs, create_question_samples


@torch.no_grad()
def test_naive_pretraining_losses_match(model_factory):
    model = model_factory.create_stage_one()
    collator = model.create_collator()
    with disable_optimizations():
        expected = model(collator(*create_caption_inputs()))
    torch.testing.assert_close(model(collator(*create_caption_inputs())), expected, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_naive_mmcap_loss_and_candidates_match(model_factory):
    model = model_factory.create_model("mmcap", gate=True, answer_vocabulary=True, label_smoothing=0.1)
    for parameter in model.language_model.parameters():  # an untrained model would repeat one token
        parameter.add_(0.3 * torch.randn_like(parameter))
    collator = model.create_collator()

    def compute_outputs(samples):
        return model(collator(samples)), model.predict_top_k(collator(replace(samples, answers=[])), 3)

    losses, candidates = compute_outputs(create_question_samples())
    with disable_optimizations():
        expected_losses, expected_candidates = compute_outputs(duplicate_images(create_question_samples()))
    torch.testing.assert_close(losses, expected_losses, atol=1e-4, rtol=1e-4)
    assert candidates == [
        [(answer, pytest.approx(probability, rel=1e-2)) for answer, probability in row]
        for row in expected_candidates
    ]
    assert len({answer for row in candidates for answer, _ in row}) > 4
