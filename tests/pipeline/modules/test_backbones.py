import json

import pytest
import torch
import transformers as hf
from torch.testing import assert_close

from pipeline.data.batching.packing import tokenize_texts
from pipeline.errors import InputError
from pipeline.modules.backbone_config import BackboneConfig
from pipeline.modules.backbones import BackboneLoader
from pipeline.modules.prefix_lm import PrefixLM
from pipeline.modules.text_encoder import TextEncoder
from tests.tiny_checkpoints import ENCODER_SIZES, VOCABULARY_SIZE


def test_checkpoint_without_vocabulary_is_rejected(tmp_path):
    hf.BertModel(hf.BertConfig(vocab_size=VOCABULARY_SIZE, **ENCODER_SIZES)).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="vocabulary is missing"):
        TextEncoder(BackboneConfig(checkpoint=str(tmp_path)), BackboneLoader())


@pytest.mark.parametrize(
    ("config_class", "expected_id"), [(hf.BioGptConfig, 4), (hf.GPT2Config, 5), (hf.RobertaConfig, 5)]
)
def test_architecture_specific_tokenizer_round_trips(config_class, expected_id, tmp_path):
    (tmp_path / "vocab.json").write_text('{"<unk>": 0, "<s>": 1, "</s>": 2, "<pad>": 3, "a</w>": 4, "a": 5}')
    (tmp_path / "merges.txt").write_text("")
    config_class().save_pretrained(tmp_path)
    backbone, backbones = BackboneConfig(checkpoint=str(tmp_path)), BackboneLoader()
    backbones.load_tokenizer("lm", backbone)
    backbones.save_pretrained(tmp_path / "saved")
    reloaded_tokenizer = BackboneLoader(tmp_path / "saved", offline=True).load_tokenizer("lm", backbone)
    assert tokenize_texts(reloaded_tokenizer, ["a"]) == [[expected_id]]


def test_gpt2_checkpoint_without_model_type_matches_current_format(tmp_path):
    """Use the PubMed GPT-2's layout: a 2019 config, vocab.json with merges.txt, and a legacy pickle."""
    vocabulary = {"a": 0, "Ġ": 1, "b": 2, "Ġb": 3, "<|endoftext|>": 4}
    model_dimensions = {"vocab_size": 5, "n_embd": 8, "n_layer": 2, "n_head": 2, "n_positions": 16}
    network = hf.GPT2LMHeadModel(hf.GPT2Config(**model_dimensions, bos_token_id=4, eos_token_id=4)).eval()
    causal_masks = {f"transformer.h.{i}.attn.bias": torch.ones(1, 1, 16, 16).tril() for i in range(2)}
    weights = network.state_dict() | causal_masks
    torch.save(weights, tmp_path / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    legacy_keys = {
        "n_ctx": 16,
        "num_labels": 1,
        "finetuning_task": None,
        "output_past": True,
        "torchscript": False,
    }
    (tmp_path / "config.json").write_text(json.dumps(model_dimensions | legacy_keys))
    (tmp_path / "vocab.json").write_text(json.dumps(vocabulary))
    (tmp_path / "merges.txt").write_text("#version: 0.2\nĠ b\n", encoding="utf-8")
    (tmp_path / "tokenizer_config.json").write_text('{"max_len": 1024}')
    with pytest.raises(ValueError, match="model_type"):
        hf.AutoConfig.from_pretrained(tmp_path)

    backbone, backbones = BackboneConfig(checkpoint=str(tmp_path)), BackboneLoader()
    language_model = PrefixLM(backbone, 4, backbones).eval()
    assert (tokenize_texts(language_model.tokenizer, ["a b"]), language_model.tokenizer.eos_token_id) == (
        [[0, 3]],
        4,
    )
    input_ids = torch.tensor([[4, 0, 3]])
    assert_close(language_model.network(input_ids).logits, network(input_ids).logits)
    backbones.save_pretrained(tmp_path / "saved")
    reloaded_model = PrefixLM(backbone, 4, BackboneLoader(tmp_path / "saved", offline=True))
    assert tokenize_texts(reloaded_model.tokenizer, ["a b"]) == [[0, 3]]


def test_mlp_pruning_removes_lowest_norm_units_and_reloads(checkpoints, tmp_path):
    original_model = hf.AutoModelForCausalLM.from_pretrained(checkpoints / "gpt2").eval()
    with torch.no_grad():
        for block in original_model.transformer.h:
            block.mlp.c_proj.weight[::2] = 0
    original_model.save_pretrained(tmp_path / "checkpoint")
    backbones, backbone = BackboneLoader(), BackboneConfig(checkpoint=str(tmp_path / "checkpoint"), mlp=64)
    pruned_model, input_ids = (
        backbones.load_network("lm", backbone, hf.AutoModelForCausalLM),
        torch.tensor([[5, 6, 7]]),
    )
    assert pruned_model.transformer.h[0].mlp.c_fc.weight.shape == (32, 64)
    assert_close(pruned_model(input_ids).logits, original_model(input_ids).logits)
    backbones.save_pretrained(tmp_path)
    reloaded_model = BackboneLoader(tmp_path).load_network("lm", backbone, hf.AutoModelForCausalLM)
    reloaded_model.load_state_dict(pruned_model.state_dict())


@pytest.mark.parametrize(
    ("name", "unit_count", "message"), [("gpt2", 129, "128 units"), ("bert", 8, "only for GPT-2")]
)
def test_invalid_mlp_setting_is_rejected(checkpoints, name, unit_count, message):
    with pytest.raises(InputError, match=message):
        PrefixLM(BackboneConfig(checkpoint=str(checkpoints / name), mlp=unit_count), 4, BackboneLoader())
