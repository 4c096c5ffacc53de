"""Randomly initialized vision-language checkpoints, each with its family's processor and chat format."""

import torch
import transformers as hf

from tests.tiny_checkpoints import ENCODER_SIZES, VOCABULARY_SIZE, train_tokenizer

TEXT_SIZES = {
    "vocab_size": VOCABULARY_SIZE + 16,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "initializer_range": 0.2,  # so that attention, and therefore masks and positions, affect the logits
    "pad_token_id": 0,
    "bos_token_id": None,
    "eos_token_id": 1,
}
VISION_SIZES = ENCODER_SIZES | {"image_size": 32, "patch_size": 8, "initializer_range": 0.2}
QWEN_TOKENS = {
    "image_token": "<|image_pad|>",
    "video_token": "<|video_pad|>",
    "vision_start_token": "<|vision_start|>",
    "vision_end_token": "<|vision_end|>",
}


def create_chat_template(start, image, header, footer):
    """Return a template whose turns are `header` with the role, the content, and `footer`."""
    turn = (
        header.replace("ROLE", "{{ message.role }}")
        + "{% for part in message.content %}{{ part.text if part.type == 'text' else '"
        + image
        + "' }}{% endfor %}{{ '"
        + footer
        + "' }}"
    )
    prompt = "{% if add_generation_prompt %}{{ '" + header.replace("ROLE", "assistant") + "' }}{% endif %}"
    return start + "{% for message in messages %}" + turn + "{% endfor %}" + prompt


def create_tokenizer(texts, control_tokens, named_tokens):
    tokenizer = train_tokenizer(texts, "$A").backend_tokenizer
    tokenizer.add_special_tokens([*control_tokens, *named_tokens.values()])
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", eos_token="<end>", extra_special_tokens=named_tokens
    )


def create_smolvlm(texts):
    tokens = ["<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>", "<|im_start|>"]
    processor = hf.Idefics3Processor(
        hf.Idefics3ImageProcessor(size={"longest_edge": 128}, max_image_size={"longest_edge": 64}),
        create_tokenizer(texts, tokens, {}),
        image_seq_len=16,
        chat_template=create_chat_template("<|im_start|>", "<image>", "ROLE:", "<end_of_utterance>\n"),
    )
    config = hf.Idefics3Config(
        vision_config=VISION_SIZES | {"image_size": 64},
        text_config=TEXT_SIZES | {"model_type": "llama"},
        scale_factor=2,
        image_token_id=processor.image_token_id,
        pad_token_id=0,
    )
    return config, processor


def create_qwen(texts, config_class, processor_class, vision_sizes, **text_settings):
    tokenizer = create_tokenizer(texts, ["<|im_start|>", "<|im_end|>"], QWEN_TOKENS)
    image = "<|vision_start|><|image_pad|><|vision_end|>"
    processor = processor_class(
        hf.Qwen2VLImageProcessor(patch_size=8, size={"shortest_edge": 16**2, "longest_edge": 128**2}),
        tokenizer,
        hf.Qwen2VLVideoProcessor(),
        chat_template=create_chat_template("", image, "<|im_start|>ROLE\n", "<|im_end|>\n"),
    )
    rope_parameters = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    vision_sizes |= {"depth": 2, "hidden_size": 16, "intermediate_size": 32, "num_heads": 2, "patch_size": 8}
    config = config_class(
        vision_config=vision_sizes | {"out_hidden_size": 32, "initializer_range": 0.2},
        text_config=TEXT_SIZES | {"rope_parameters": rope_parameters} | text_settings,
        **{f"{name}_id": tokenizer.convert_tokens_to_ids(token) for name, token in QWEN_TOKENS.items()},
    )
    return config, processor


def create_qwen2_5(texts):
    vision_sizes = {"window_size": 32, "fullatt_block_indexes": [1]}
    return create_qwen(texts, hf.Qwen2_5_VLConfig, hf.Qwen2_5_VLProcessor, vision_sizes)


def create_qwen3(texts):
    vision_sizes = {"num_position_embeddings": 16, "deepstack_visual_indexes": [0]}
    return create_qwen(texts, hf.Qwen3VLConfig, hf.Qwen3VLProcessor, vision_sizes)


def create_qwen3_5(texts):
    layer_types, vision_sizes = ["linear_attention", "full_attention"], {"num_position_embeddings": 16}
    return create_qwen(texts, hf.Qwen3_5Config, hf.Qwen3VLProcessor, vision_sizes, layer_types=layer_types)


def create_gemma3(texts):
    tokens = {
        "boi_token": "<start_of_image>",
        "eoi_token": "<end_of_image>",
        "image_token": "<image_soft_token>",
    }
    tokenizer = create_tokenizer(texts, ["<start_of_turn>", "<end_of_turn>"], tokens)
    processor = hf.Gemma3Processor(
        hf.Gemma3ImageProcessor(size={"height": 32, "width": 32}),
        tokenizer,
        create_chat_template("", "<start_of_image>", "<start_of_turn>ROLE\n", "<end_of_turn>\n"),
        image_seq_length=4,
    )
    layer_settings = {"sliding_window": 12, "layer_types": ["sliding_attention", "full_attention"]}
    config = hf.Gemma3Config(
        vision_config=VISION_SIZES,
        text_config=TEXT_SIZES | layer_settings | {"query_pre_attn_scalar": 16},
        mm_tokens_per_image=4,
        initializer_range=0.2,
        **{f"{name}_index": tokenizer.convert_tokens_to_ids(token) for name, token in tokens.items()},
    )
    return config, processor


FAMILIES = {
    "smolvlm": create_smolvlm,
    "qwen2_5": create_qwen2_5,
    "qwen3": create_qwen3,
    "qwen3_5": create_qwen3_5,
    "gemma3": create_gemma3,
}


def write_vlm(directory, family, texts):
    torch.manual_seed(0)
    config, processor = FAMILIES[family](texts)
    network = hf.AutoModelForImageTextToText.from_config(config)
    for name, parameter in network.named_parameters():
        if "mm_input_projection" in name:  # Gemma 3 initializes it to zero
            torch.nn.init.normal_(parameter, std=0.2)
    network.save_pretrained(directory)
    processor.save_pretrained(directory)
