import torch
import torch.nn.functional as F
from torch.testing import assert_close


def test_adapter_layer_matches_torch_decoder_layer(model_factory):
    layer = model_factory.create_stage_one().adapter.layers[0]
    reference_layer = torch.nn.TransformerDecoderLayer(
        16, 2, 64, 0, "gelu", batch_first=True, norm_first=True
    )
    for source_module, target_module in (
        (layer.self_attention, reference_layer.self_attn),
        (layer.cross_attention, reference_layer.multihead_attn),
    ):
        target_module.in_proj_weight.data = torch.cat(
            [source_module.query.weight, source_module.key_value.weight]
        )
        target_module.in_proj_bias.data = F.pad(source_module.query.bias, (0, 32))
        target_module.out_proj.load_state_dict(source_module.out.state_dict())
    reference_layer.linear1, reference_layer.linear2 = layer.mlp[0], layer.mlp[2]
    queries, image_tokens = torch.randn(2, 3, 16), torch.randn(2, 9, 16)
    assert_close(layer(queries, image_tokens), reference_layer(queries, image_tokens))
