"""The default sentence encoder. torch is imported only when the first sentence is embedded."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import batched
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError

# Returns one vector for each sentence, as an array or a CPU tensor.
type EmbedFunction = Callable[[Sequence[str]], ArrayLike]

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
BATCH_SIZE = 64
MAX_TOKENS = 64


class SentenceEncoder:
    """An `EmbedFunction` that averages the token states of a Hugging Face model, on the CPU."""

    def __init__(self, checkpoint: str = DEFAULT_ENCODER) -> None:
        self.checkpoint = checkpoint

    @cached_property
    def _tokenizer_and_model(self) -> tuple[Any, Any]:
        from transformers import AutoModel, AutoTokenizer
        from transformers.utils import logging

        def load_checkpoint(**options: Any) -> tuple[Any, Any]:
            tokenizer = AutoTokenizer.from_pretrained(self.checkpoint, **options)
            return tokenizer, AutoModel.from_pretrained(self.checkpoint, **options).eval()

        shows_progress = logging.is_progress_bar_enabled()
        logging.disable_progress_bar()
        try:
            with suppress(OSError):
                return load_checkpoint(local_files_only=True)  # avoids a request for each file
        finally:
            if shows_progress:
                logging.enable_progress_bar()
        try:
            return load_checkpoint()
        except OSError as error:
            raise InputError(f"The sentence encoder {self.checkpoint!r} cannot be loaded: {error}") from None

    def __call__(self, sentences: Sequence[str]) -> np.ndarray:
        import torch

        tokenizer, model = self._tokenizer_and_model
        embeddings = []
        for batch in batched(sentences, BATCH_SIZE, strict=False):
            inputs = tokenizer(
                list(batch), padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt"
            )
            with torch.inference_mode():
                states = model(**inputs).last_hidden_state
            embeddings.append((states * inputs["attention_mask"][:, :, None]).sum(1).float().numpy())
        return np.concatenate(embeddings)
