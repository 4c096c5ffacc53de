"""Create a randomly initialized Qwen3-VL checkpoint, of the `paper` profile's size or a tiny one."""

from pathlib import Path
from typing import Any

import torch
import transformers as hf
from tokenizers import ByteLevelBPETokenizer

from pipeline.modules.backbones import suppress_transformers_output

from .random_checkpoints import WORD_COUNT

CONTROL_TOKENS = [
    "<|im_end|>",
    "<|im_start|>",
    "<|vision_start|>",
    "<|vision_end|>",
    "<|image_pad|>",
    "<|video_pad|>",
]
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{% for part in message.content %}"
    "{{ part.text or '<|vision_start|><|image_pad|><|vision_end|>' }}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TEXT_SIZES = {  # Qwen3-VL-4B, and tiny
    "vocab_size": (151936, 2000),
    "hidden_size": (2560, 32),
    "intermediate_size": (9728, 32),
    "num_hidden_layers": (36, 2),
    "num_attention_heads": (32, 2),
    "num_key_value_heads": (8, 1),
}
VISION_SIZES = {
    "depth": (24, 2),
    "hidden_size": (1024, 16),
    "intermediate_size": (4096, 16),
    "num_heads": (16, 2),
    "out_hidden_size": (2560, 32),
    "deepstack_visual_indexes": ([5, 11, 17], [0]),
}


def write_random_vlm(directory: Path, is_tiny: bool, device: torch.device) -> None:
    """`device` draws the weights, which takes minutes on a CPU."""
    backend = ByteLevelBPETokenizer()
    text = " ".join(["assistant", "user", *(f"w{index}" for index in range(WORD_COUNT))])
    backend.train_from_iterator([text], min_frequency=1, show_progress=False, special_tokens=CONTROL_TOKENS)
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=backend._tokenizer, eos_token=CONTROL_TOKENS[0])
    image_processor = hf.Qwen2VLImageProcessor(
        patch_size=16, size={"shortest_edge": 32**2, "longest_edge": 2048**2}
    )
    processor = hf.Qwen3VLProcessor(image_processor, tokenizer, hf.Qwen3VLVideoProcessor(), CHAT_TEMPLATE)
    text_config: dict[str, Any] = {name: sizes[is_tiny] for name, sizes in TEXT_SIZES.items()}
    config = hf.Qwen3VLConfig(
        text_config=text_config
        | {"rope_parameters": {"rope_type": "default", "mrope_section": [24, 20, 20]}},
        vision_config={name: sizes[is_tiny] for name, sizes in VISION_SIZES.items()},
        image_token_id=processor.image_token_id,
        tie_word_embeddings=True,
    )
    with suppress_transformers_output():
        with device:
            network = hf.AutoModelForImageTextToText.from_config(config, dtype="bfloat16")
        network.save_pretrained(directory)
        processor.save_pretrained(directory)
