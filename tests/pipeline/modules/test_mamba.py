import torch
from torch.testing import assert_close
from transformers import MambaConfig
from transformers.models.mamba.modeling_mamba import MambaMixer

from pipeline.modules.mamba import Mamba


def test_self_gated_mixer_matches_transformers():
    torch.manual_seed(0)
    mixer = Mamba(32, d_state=16, d_conv=4, expand=2)
    reference_mixer = MambaMixer(
        MambaConfig(hidden_size=32, state_size=16, expand=2, conv_kernel=4), layer_idx=0
    )
    state_dict = mixer.state_dict()
    state_dict["in_proj.weight"] = torch.cat(
        [state_dict["in_proj.weight"], state_dict.pop("gate_proj.weight")]
    )
    state_dict |= {
        "conv1d.weight": state_dict.pop("conv.weight")[:, :, 0],
        "conv1d.bias": state_dict.pop("conv.bias"),
    }
    reference_mixer.load_state_dict(state_dict)
    x = torch.randn(2, 11, 32, requires_grad=True)
    actual, expected = mixer(x, x), reference_mixer(x)
    assert_close(actual, expected)
    assert_close(
        torch.autograd.grad(actual.square().sum(), [x, mixer.A_log]),
        torch.autograd.grad(expected.square().sum(), [x, reference_mixer.A_log]),
    )
