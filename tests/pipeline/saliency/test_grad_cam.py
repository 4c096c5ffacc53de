from dataclasses import replace

import torch

from pipeline.saliency.grad_cam import compute_attribution, compute_grad_cam
from tests.model_factory import create_question_samples


def test_grad_cam_selects_patch_with_positive_contribution():
    patches = torch.tensor([[4.0, 0], [0, 4], [0, 0], [0, 0]])
    assert compute_grad_cam(patches, torch.tensor([[1.0, -1]] * 4)).tolist() == [4, 0, 0, 0]
    assert not compute_grad_cam(patches, torch.tensor([[0.0, 0]] + [[1, -1]] * 3)).any()  # zero gradient


def test_answer_outside_classes_has_zero_attribution(model_factory):
    model, samples = model_factory.create_model("kg_cmi"), create_question_samples([0])
    known_attribution, unknown_attribution = (
        compute_attribution(model, model.create_collator()(replace(samples, answers=[answer])))
        for answer in ("Right", "oval")
    )
    assert (
        known_attribution.heatmap.any()
        and not unknown_attribution.heatmap.any()
        and unknown_attribution.nodes == []
    )
