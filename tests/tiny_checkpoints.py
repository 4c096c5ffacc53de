"""Randomly initialized checkpoints and a profile for them, so that tests need no download."""

import json

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

ENCODER_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
VOCABULARY_SIZE = 500


def write_checkpoints(directory, texts):
    torch.manual_seed(0)
    token_settings = {"vocab_size": VOCABULARY_SIZE, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1}
    t5_config = hf.T5Config(
        d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2, decoder_start_token_id=0, **token_settings
    )
    networks = {
        "gpt2": (hf.GPT2LMHeadModel(hf.GPT2Config(n_embd=32, n_layer=2, n_head=2, **token_settings)), "$A"),
        "bert": (hf.BertModel(hf.BertConfig(**ENCODER_SIZES, **token_settings)), "<end> $A <end>"),
        "t5": (hf.T5ForConditionalGeneration(t5_config), "$A <end>"),
    }
    for name, (network, template) in networks.items():
        network.save_pretrained(directory / name)
        train_tokenizer(texts, template).save_pretrained(directory / name)
    save_vision_checkpoint(
        hf.ViTModel(hf.ViTConfig(image_size=32, patch_size=8, **ENCODER_SIZES)), directory / "vit"
    )


def save_vision_checkpoint(network, directory):
    network.save_pretrained(directory)
    (directory / "preprocessor_config.json").write_text(
        json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3})
    )


def train_tokenizer(texts, template):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = (
        pre_tokenizers.ByteLevel(add_prefix_space=False),
        decoders.ByteLevel(),
    )
    options = {"special_tokens": ["<pad>", "<end>"], "initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    tokenizer.train_from_iterator(
        texts, trainers.BpeTrainer(vocab_size=VOCABULARY_SIZE, show_progress=False, **options)
    )
    tokenizer.post_processor = processors.TemplateProcessing(single=template, special_tokens=[("<end>", 1)])
    return hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>", eos_token="<end>")


def create_profile(checkpoints):
    def get_backbone_settings(name):
        return {"checkpoint": str(checkpoints / name), "dropout": 0}

    def get_training_settings(steps):
        return {
            "steps": steps,
            "validations": 2,
            "batch_size": 4,
            "learning_rate": 0.003,
            "precision": "fp32",
        }

    transformer_size = {"width": 16, "layers": 1, "heads": 2, "dropout": 0}
    return {
        "link": {},
        "embed_graph": {"dimension": 8, "epochs": 2},
        "embed_concepts": {"checkpoint": str(checkpoints / "bert")},
        "vision": get_backbone_settings("vit") | {"size": 32},
        "encode_images": {"views": 1},
        "pretrain": {
            "model": {
                "adapter": transformer_size | {"tokens": 3},
                "language_model": get_backbone_settings("gpt2"),
                "caption_tokens": 16,
            },
            "training": get_training_settings(6),
        },
        "baseline": {
            "model": transformer_size | {"text_encoder": get_backbone_settings("bert")},
            "training": get_training_settings(20),
        },
        "vlm": {
            "model": {
                "checkpoint": str(checkpoints / "smolvlm"),
                "size": 32,
                "lora_rank": 8,
                "answer_tokens": 8,
            },
            "training": get_training_settings(20),
        },
        "mmcap": {"model": {"answer_tokens": 6}, "training": get_training_settings(40)},
        "kg_cmi": {
            "model": transformer_size
            | {"queries": 16, "mamba": {"d_state": 4}, "contrastive_width": 8}
            | {"text_encoder": get_backbone_settings("bert"), "answer_decoder": get_backbone_settings("t5")},
            "training": get_training_settings(20),
        },
    }
