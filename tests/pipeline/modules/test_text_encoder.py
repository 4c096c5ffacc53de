import transformers as hf
from torch.testing import assert_close

from pipeline.modules.backbone_config import BackboneConfig
from pipeline.modules.backbones import BackboneLoader
from pipeline.modules.text_encoder import TextEncoder
from tests.tiny_checkpoints import ENCODER_SIZES, VOCABULARY_SIZE, train_tokenizer


def test_roberta_output_is_independent_of_padding(tmp_path):
    config = hf.RobertaConfig(vocab_size=VOCABULARY_SIZE, pad_token_id=0, eos_token_id=1, **ENCODER_SIZES)
    hf.RobertaModel(config).save_pretrained(tmp_path)
    train_tokenizer(["a cyst"], "<end> $A <end>").save_pretrained(tmp_path)
    encoder = TextEncoder(BackboneConfig(checkpoint=str(tmp_path)), BackboneLoader()).eval()
    collator = encoder.create_collator()
    batch = collator(["cyst", "is this a cyst?"])
    assert_close(encoder(batch)[0, batch.attention_mask[0]], encoder(collator(["cyst"]))[0])


def test_hidden_states_are_cached_only_for_frozen_encoder(checkpoints):
    encoder = TextEncoder(BackboneConfig(checkpoint=str(checkpoints / "bert")), BackboneLoader()).eval()
    texts = ["cyst", "is this a cyst?"]
    batch = encoder.create_collator(texts)(texts)
    cached_batch = encoder.requires_grad_(False).create_collator(texts)(texts)
    assert batch.hidden_states is None and cached_batch.input_ids is None
    assert_close(encoder(cached_batch)[cached_batch.attention_mask], encoder(batch)[batch.attention_mask])
