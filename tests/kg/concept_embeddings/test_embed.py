import pytest
import torch
import transformers
from safetensors.torch import load_file
from transformers import BertConfig, BertModel, BertTokenizer

from kg.concept_embeddings.config import ConceptEmbeddingConfig
from kg.concept_embeddings.embed import embed_concepts
from kg.errors import InputError

VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "lung", "cyst", "organ", "finding", ";"]
NODES = {
    "description": ["lung " * 100, "cyst", "lung cyst", "cyst"],
    "types": [["organ"], ["finding"], ["finding", "organ"], ["finding"]],
}


def test_embeddings_equal_unbatched_mean_pooling(factory, tmp_path):
    torch.manual_seed(0)
    model_dimensions = {
        "hidden_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 8,
    }
    model = BertModel(
        BertConfig(vocab_size=len(VOCABULARY), max_position_embeddings=16, **model_dimensions)
    ).eval()
    tokenizer = BertTokenizer(vocab={word: index for index, word in enumerate(VOCABULARY)})
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)

    transformers.logging.enable_progress_bar()
    config = ConceptEmbeddingConfig(checkpoint=str(tmp_path), max_tokens=8, batch_size=2)
    embed_concepts(
        config, factory.write_tables(nodes=NODES), output_directory := factory.create_directory(), "cpu"
    )

    texts = {
        "descriptions": ["lung " * 6, "cyst", "lung cyst", "cyst"],
        "types": ["organ", "finding", "finding; organ", "finding"],
    }
    for name, embeddings in load_file(output_directory / "embeddings.safetensors").items():
        expected = [
            model(**tokenizer(text, return_tensors="pt")).last_hidden_state.mean(1)
            for text in texts.pop(name)
        ]
        torch.testing.assert_close(embeddings, torch.cat(expected))
    assert not texts
    assert transformers.logging.is_progress_bar_enabled()


def test_invalid_checkpoint_error_names_directory(factory, tmp_path):
    with pytest.raises(InputError, match=f"{tmp_path.name}' did not load"):
        embed_concepts(
            ConceptEmbeddingConfig(checkpoint=str(tmp_path)),
            factory.write_tables(nodes=NODES),
            tmp_path,
            "cpu",
        )
