import pytest
import torch
import transformers as hf
from torch.testing import assert_close

from pipeline.data.batching.packing import pack_for_scoring
from pipeline.modules.block_attention import enable_block_attention

PREFIX_LENGTHS, PREFIX_INDICES = [3, 2, 2, 1], [1, 0, 3, 0]  # prefix 2 has no text
PROMPTS, TARGETS = [[5, 6], [7], [8, 9, 2], [4]], [[3, 1], [4, 4, 1], [1], [2, 1]]


@pytest.fixture
def network():
    torch.manual_seed(0)
    config = hf.GPT2Config(n_embd=16, n_head=2, n_layer=2, vocab_size=10, initializer_range=0.3)
    return hf.GPT2Model(config).eval()


def compute_states_and_gradients(network, sequences, **options):
    embeddings = network.wte(sequences.input_ids + sequences.vector_indices)
    output = network(
        inputs_embeds=embeddings,
        position_ids=sequences.position_ids,
        use_cache=False,
        **{"attention_mask": sequences.get_attention_mask()} | options,
    )
    states = output.last_hidden_state.flatten(0, 1)[sequences.output_positions]
    return states, *torch.autograd.grad(states.sin().sum(), list(network.parameters()))


@pytest.mark.parametrize("row_count", [1, 2, 6])
def test_block_attention_matches_sdpa(network, row_count):
    sequences = pack_for_scoring(PREFIX_LENGTHS, PREFIX_INDICES, PROMPTS, TARGETS, row_count)
    expected = compute_states_and_gradients(network, sequences)
    enable_block_attention(network)
    assert_close(compute_states_and_gradients(network, sequences), expected)
    # The full mask is wrong here, so the result is correct only if the kernel uses the blocks.
    wrong_mask = torch.ones_like(sequences.get_attention_mask())
    options = {"attention_mask": wrong_mask, "block_masks": sequences.get_block_masks()}
    assert_close(compute_states_and_gradients(network, sequences, **options), expected, atol=1e-4, rtol=1e-4)


def test_block_attention_supports_autocast(network):
    sequences = pack_for_scoring(PREFIX_LENGTHS, PREFIX_INDICES, PROMPTS, TARGETS, 2)
    expected = compute_states_and_gradients(network, sequences)[0]
    enable_block_attention(network)
    with torch.autocast("cpu", torch.bfloat16):
        actual = compute_states_and_gradients(network, sequences, block_masks=sequences.get_block_masks())[0]
    assert_close(actual, expected, atol=0.15, rtol=0)
