import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from pipeline.modules.lm_head import LMHead


def test_vocabulary_restricts_softmax():
    layer, hidden_states = torch.nn.Linear(4, 9), torch.randn(2, 4)
    expected = F.cross_entropy(layer(hidden_states)[:, [1, 5, 7]], torch.tensor([2, 0]), reduction="none")
    actual = LMHead(layer).compute_losses(hidden_states, torch.tensor([7, 1]), torch.tensor([1, 5, 7]))
    assert_close(actual, expected)


@pytest.mark.parametrize("requires_grad", [True, False])
def test_autocast_logits_reflect_weight_updates(requires_grad):
    layer, hidden_states = torch.nn.Linear(4, 9).requires_grad_(requires_grad), torch.randn(2, 4)
    head = LMHead(layer)
    for _ in range(2):
        with torch.no_grad():
            layer.weight.mul_(2)
        with torch.autocast("cpu", torch.bfloat16):
            assert_close(head.compute_logits(hidden_states), layer(hidden_states).float())
