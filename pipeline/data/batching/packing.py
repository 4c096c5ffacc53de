"""Pack prefixes and their continuation texts into rows with minimal padding.

A prefix is stored once and shared by its texts. Position ids and an attention mask restrict each text
to its prefix and itself, so the result equals that of one sequence for each text.

R rows, L row length, M outputs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .batches import IGNORE_INDEX, TensorBatch, padded_field

TokenIds = list[int]
NO_TEXT = PADDING = -1


@dataclass(frozen=True, kw_only=True)
class PackedSequences(TensorBatch):
    text_count: int
    input_ids: Tensor = padded_field(1)  # (R, L), 0 outside the texts
    vector_indices: Tensor = padded_field(1)  # (R, L) into the concatenated prefix vectors, 0 in the texts
    position_ids: Tensor = padded_field(1)  # (R, L)
    prefix_indices: Tensor = padded_field(1, PADDING)  # (R, L) the prefix at or before each position
    text_indices: Tensor = padded_field(1, NO_TEXT)  # (R, L) the text at each position
    output_rows: Tensor = padded_field(0)  # (M,) with `output_columns`, the positions that predict a token
    output_columns: Tensor = padded_field(0)  # (M,)
    labels: Tensor | None = padded_field(0, IGNORE_INDEX, default=None)  # (M,)
    label_text_indices: Tensor | None = padded_field(0, default=None)  # (M,)

    @property
    def output_positions(self) -> Tensor:
        """The positions (M,) that predict a token, as indices into R × L."""
        return self.output_rows * self.input_ids.shape[1] + self.output_columns

    def sum_by_text(self, values: Tensor) -> Tensor:
        """Reduce a value for each label (M,) to a sum for each text."""
        assert self.label_text_indices is not None
        return values.new_zeros(self.text_count).index_add(0, self.label_text_indices, values)

    def get_attention_mask(self) -> Tensor:
        """Return the boolean mask (R, 1, L, L) of the keys that each query may attend to."""
        return _create_attention_mask(self.prefix_indices, self.text_indices)

    def get_block_masks(self) -> list[Tensor]:
        """Return the mask's diagonal blocks, in row order: one for each prefix and each run of padding."""
        prefixes, texts = self.prefix_indices.view(1, -1), self.text_indices.view(1, -1)
        lengths = prefixes.unique_consecutive(return_counts=True)[1].tolist()
        return list(
            map(_create_attention_mask, prefixes.split(lengths, 1), texts.split(lengths, 1), strict=True)
        )


def _create_attention_mask(prefixes: Tensor, texts: Tensor) -> Tensor:
    same_prefix = prefixes[:, :, None] == prefixes[:, None, :]
    same_text = (texts[:, :, None] == texts[:, None, :]) | (texts[:, None, :] == NO_TEXT)
    return (same_prefix & same_text).tril()[:, None]


def tokenize_texts(tokenizer: Any, texts: Sequence[str]) -> list[TokenIds]:
    return tokenizer(list(texts), add_special_tokens=False)["input_ids"]


def tokenize_targets(tokenizer: Any, texts: Sequence[str], max_length: int) -> list[TokenIds]:
    """Tokenize `texts`, append the EOS token, and truncate to `max_length`."""
    return [[*ids, tokenizer.eos_token_id][:max_length] for ids in tokenize_texts(tokenizer, texts)]


def pack_for_generation(
    prefix_lengths: Sequence[int], prefix_indices: Sequence[int], prompts: Sequence[TokenIds]
) -> PackedSequences:
    """Pack into one row, with an output at the last token of each prompt."""
    fields, (rows, columns) = _pack_rows(prefix_lengths, prefix_indices, prompts, row_count=1)
    return PackedSequences(**fields, output_rows=rows, output_columns=columns)


def pack_for_scoring(
    prefix_lengths: Sequence[int],
    prefix_indices: Sequence[int],
    prompts: Sequence[TokenIds],
    targets: Sequence[TokenIds],
    row_count: int,
) -> PackedSequences:
    """Pack for teacher forcing: text i is prefix `prefix_indices[i]`, `prompts[i]` and `targets[i]`.

    A smaller `row_count` spends more attention on masked pairs, and a larger one needs more padding.
    """
    texts = [prompt + target[:-1] for prompt, target in zip(prompts, targets, strict=True)]
    fields, (rows, last_columns) = _pack_rows(prefix_lengths, prefix_indices, texts, row_count)
    outputs = [
        (text_index, len(target) - 1 - offset, token)
        for text_index, target in enumerate(targets)
        for offset, token in enumerate(target)
    ]
    label_text_indices, distances_to_end, labels = torch.tensor(outputs).T.contiguous()
    return PackedSequences(
        **fields,
        output_rows=rows[label_text_indices],
        output_columns=last_columns[label_text_indices] - distances_to_end,
        labels=labels,
        label_text_indices=label_text_indices,
    )


def _pack_rows(
    prefix_lengths: Sequence[int], prefix_indices: Sequence[int], texts: Sequence[TokenIds], row_count: int
) -> tuple[dict[str, Any], Tensor]:
    """Balance the prefixes, each with its texts, over `row_count` rows.

    Return the input fields of `PackedSequences`, and the row and column (2, texts) of each text's last token.
    """
    names = "input_ids", "vector_indices", "position_ids", "prefix_indices", "text_indices"
    starts = np.cumsum([0, *prefix_lengths]).tolist()
    groups = [
        [(0, starts[prefix] + i, i, prefix, NO_TEXT) for i in range(length)]
        for prefix, length in enumerate(prefix_lengths)
    ]
    last_offsets = []  # within each text's group
    for text, (tokens, prefix) in enumerate(zip(texts, prefix_indices, strict=True)):
        groups[prefix] += [
            (token, 0, i, prefix, text) for i, token in enumerate(tokens, prefix_lengths[prefix])
        ]
        last_offsets.append((0, len(groups[prefix]) - 1))

    rows: list[list[tuple[int, ...]]] = [[] for _ in range(row_count)]
    group_starts = np.empty((len(groups), 2), dtype=np.int64)  # row and column
    for prefix in sorted(range(len(groups)), key=lambda index: -len(groups[index])):
        row_index = min(range(row_count), key=lambda index: len(rows[index]))
        group_starts[prefix] = row_index, len(rows[row_index])
        rows[row_index] += groups[prefix]
    row_length = max(map(len, rows))
    layout = np.array([row + [(0, 0, 0, PADDING, NO_TEXT)] * (row_length - len(row)) for row in rows])
    fields = {name: torch.from_numpy(layout[..., column].copy()) for column, name in enumerate(names)}
    last_tokens = group_starts[list(prefix_indices)] + last_offsets
    return fields | {"text_count": len(texts)}, torch.from_numpy(last_tokens.T.copy())
