"""Compute the text features of MMCAP's equation 3: f_DES and f_STY."""

from itertools import batched
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from ..errors import InputError
from ..files import read_table
from .config import ConceptEmbeddingConfig


def embed_concepts(
    config: ConceptEmbeddingConfig, graph_directory: Path, output_directory: Path, device: torch.device | str
) -> None:
    """Write `embeddings.safetensors`, whose `descriptions` and `types` have one row for each node.

    Raises:
        InputError: If `config.checkpoint` cannot be loaded.
    """
    nodes = read_table(graph_directory, "nodes")
    encoder = _MeanPoolingEncoder(config, device)
    embeddings = {
        "descriptions": encoder.encode_texts(nodes["description"].to_list()),
        "types": encoder.encode_texts(nodes["types"].list.join("; ").to_list()),
    }
    save_file(embeddings, output_directory / "embeddings.safetensors")


class _MeanPoolingEncoder:
    def __init__(self, config: ConceptEmbeddingConfig, device: torch.device | str) -> None:
        self.config = config
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(config.checkpoint)
            self.model = AutoModel.from_pretrained(config.checkpoint, dtype=torch.float32, use_kernels=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"The concept text encoder {config.checkpoint!r} did not load: {error}\n"
                "Set embed_concepts.checkpoint to an accessible Hugging Face model id or a model directory."
            ) from None
        self.model.to(device)

    def encode_texts(self, texts: list[str]) -> Tensor:
        """Return one embedding for each of `texts`. Unique texts are batched by length to reduce padding."""
        unique_texts = sorted(set(texts), key=lambda text: (len(text), text))
        batches = batched(unique_texts, self.config.batch_size, strict=False)
        embeddings = torch.cat([self._encode_batch(list(batch)) for batch in batches])
        row_by_text = {text: row for row, text in enumerate(unique_texts)}
        return embeddings[[row_by_text[text] for text in texts]]

    @torch.no_grad()
    def _encode_batch(self, texts: list[str]) -> Tensor:
        inputs = self.tokenizer(
            texts, padding=True, truncation=True, max_length=self.config.max_tokens, return_tensors="pt"
        ).to(self.model.device)
        mask = inputs["attention_mask"].unsqueeze(-1)
        return ((self.model(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1)).cpu()
