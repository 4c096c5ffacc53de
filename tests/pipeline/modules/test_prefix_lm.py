import torch
import transformers as hf
from torch.testing import assert_close

from pipeline.data.batching.packing import pack_for_generation, pack_for_scoring
from pipeline.modules.backbone_config import BackboneConfig
from pipeline.modules.backbones import BackboneLoader
from pipeline.modules.prefix_lm import PrefixLM
from tests.pipeline.modules.reference_lm import compute_target_log_prob
from tests.tiny_checkpoints import ENCODER_SIZES, VOCABULARY_SIZE, train_tokenizer


def test_biogpt_packed_sequences_match_separate_sequences(tmp_path):
    torch.manual_seed(0)
    config = hf.BioGptConfig(vocab_size=VOCABULARY_SIZE, pad_token_id=0, eos_token_id=1, **ENCODER_SIZES)
    hf.BioGptForCausalLM(config).save_pretrained(tmp_path)
    train_tokenizer(["a cyst"], "$A").save_pretrained(tmp_path)
    language_model = PrefixLM(BackboneConfig(checkpoint=str(tmp_path)), 4, BackboneLoader()).eval()
    prefixes, prefix_indices = [torch.randn(3, 4), torch.randn(2, 4)], [0, 1, 0]
    prompts, targets = [[5, 6], [7], [8, 9]], [[3, 1], [4, 4, 1], [1]]
    expected_losses = [
        -compute_target_log_prob(language_model, prefixes[index], prompt, target)
        for index, prompt, target in zip(prefix_indices, prompts, targets, strict=True)
    ]
    losses = language_model(
        torch.cat(prefixes), pack_for_scoring([3, 2], prefix_indices, prompts, targets, 2)
    )
    assert_close(losses, torch.stack(expected_losses))

    packed_outputs = language_model.generate(
        torch.cat(prefixes), pack_for_generation([3, 2], prefix_indices, prompts), 4, 2
    )
    expected_outputs = language_model.generate(prefixes[1], pack_for_generation([2], [0], prompts[1:2]), 4, 2)
    assert_close([tensor[2:4] for tensor in packed_outputs], expected_outputs, rtol=1e-3, atol=0)
