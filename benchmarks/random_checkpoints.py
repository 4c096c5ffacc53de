"""Create randomly initialized checkpoints for the `paper` profile, at the published or at tiny sizes."""

from pathlib import Path
from typing import Any

import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from pipeline.json_io import write_json
from pipeline.modules.backbones import suppress_transformers_output
from stages.orchestration.runner.declaration import read_yaml

PAPER_PROFILE = Path(__file__).parents[1] / "profiles/paper.yaml"
PAD_TOKEN, EOS_TOKEN, UNK_TOKEN = SPECIAL_TOKENS = ("<pad>", "<end>", "<unk>")
TOKEN_IDS: dict[str, Any] = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1}
WORD_COUNT = 500  # generated texts use the words w3 to w499, each of which is one token
PIXEL_STATISTICS = {"mean": [0.5] * 3, "std": [0.25] * 3}


def create_paper_profile(directory: Path, is_tiny: bool) -> dict[str, Any]:
    """Save random checkpoints under `directory`, and return the `paper` profile's settings that use them."""
    profile = read_yaml(PAPER_PROFILE)
    pretrain_config, kg_cmi_config = profile["pretrain"]["model"], profile["kg_cmi"]["model"]
    configs = _create_tiny_configs() if is_tiny else _create_paper_configs()
    for name, section, auto_class, template in (
        ("resnet", profile["vision"], hf.AutoModel, None),
        ("vit", kg_cmi_config["vision"], hf.AutoModel, None),
        ("gpt2", pretrain_config["language_model"], hf.AutoModelForCausalLM, "$A"),
        ("roberta", kg_cmi_config["text_encoder"], hf.AutoModel, f"{EOS_TOKEN} $A {EOS_TOKEN}"),
        ("t5", kg_cmi_config["answer_decoder"], hf.AutoModelForSeq2SeqLM, f"$A {EOS_TOKEN}"),
    ):
        section["checkpoint"] = str(directory / name)
        with suppress_transformers_output():
            auto_class.from_config(configs[name]).save_pretrained(directory / name)
        if template:
            _create_tokenizer(configs[name].vocab_size, template).save_pretrained(directory / name)
        else:
            pixel_statistics = {f"image_{key}": value for key, value in PIXEL_STATISTICS.items()}
            write_json(directory / name / "preprocessor_config.json", pixel_statistics)
    if is_tiny:
        profile["vision"]["size"], kg_cmi_config["vision"]["size"] = 32, 48
        pretrain_config["adapter"] |= {"width": 16, "layers": 1, "heads": 2}
        kg_cmi_config |= {"width": 16, "heads": 2, "contrastive_width": 8}
    return profile


def _create_paper_configs() -> dict[str, Any]:
    """Return the configs of CLIP ResNet-50, CLIP ViT-B/16, GPT-2 medium, RoBERTa base and T5 base."""
    return {
        "resnet": hf.AutoConfig.for_model(
            "timm_wrapper", architecture="resnet50_clip", pretrained_cfg=PIXEL_STATISTICS
        ),
        "vit": hf.CLIPVisionConfig(patch_size=16),
        "gpt2": hf.GPT2Config(n_embd=1024, n_layer=24, n_head=16, **TOKEN_IDS),
        "roberta": hf.RobertaConfig(vocab_size=50265, max_position_embeddings=514, **TOKEN_IDS),
        "t5": hf.AutoConfig.for_model(
            "t5",
            d_model=768,
            d_ff=3072,
            num_layers=1,
            num_decoder_layers=12,
            num_heads=12,
            decoder_start_token_id=0,
        ),
    }


def _create_tiny_configs() -> dict[str, Any]:
    model_dimensions: dict[str, Any] = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model_dimensions["intermediate_size"] = 32
    tokens: dict[str, Any] = TOKEN_IDS | {"vocab_size": WORD_COUNT}
    return {
        "resnet": hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1]),
        "vit": hf.CLIPVisionConfig(image_size=32, patch_size=16, **model_dimensions),
        "gpt2": hf.GPT2Config(n_embd=16, n_layer=1, n_head=2, **tokens),
        "roberta": hf.RobertaConfig(**model_dimensions, **tokens),
        "t5": hf.AutoConfig.for_model(
            "t5", d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2, decoder_start_token_id=0, **tokens
        ),
    }


def _create_tokenizer(vocabulary_size: int, template: str) -> Any:
    words = [*SPECIAL_TOKENS, *(f"w{index}" for index in range(len(SPECIAL_TOKENS), vocabulary_size))]
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, UNK_TOKEN))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(single=template, special_tokens=[(EOS_TOKEN, 1)])
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token=PAD_TOKEN, eos_token=EOS_TOKEN, unk_token=UNK_TOKEN
    )
