"""Cross-modal interaction (equations 7 to 9).

B questions, Q queries, T text slots (T ≤ Q), D hidden size. `other` is the visual or the graph sequence.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...modules.attention import MultiHeadAttention
from ...modules.mamba import Mamba
from .config import KGCMIConfig


class CrossMambaBlock(nn.Module):
    """Equation 7 or 8: scan each of two sequences, gated by their element-wise product."""

    def __init__(self, config: KGCMIConfig) -> None:
        super().__init__()
        hidden_size, mamba = config.width, config.mamba
        self.other_norm, self.text_norm = nn.LayerNorm(hidden_size), nn.LayerNorm(hidden_size)
        self.other_mamba, self.text_mamba = (
            Mamba(hidden_size, mamba.d_state, mamba.d_conv, mamba.expand) for _ in range(2)
        )
        self.other_fus, self.text_fus = (nn.Linear(hidden_size, hidden_size, bias=False) for _ in range(2))

    def forward(
        self, other_states: Tensor, text: Tensor, text_mask: Tensor, other_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Update `other_states` and `text`. The gate is zero after position T, so the scan stops there."""
        other_states, text = self.other_norm(other_states), self.text_norm(text) * text_mask[:, :, None]
        aligned_states = other_states[:, : text.shape[1]]
        gate = aligned_states * text
        update = self.other_fus(self.other_mamba(aligned_states, gate))
        other_states = other_states + F.pad(update, (0, 0, 0, other_states.shape[1] - text.shape[1]))
        return other_states, text + self.text_fus(self.text_mamba(text, gate))


class CrossAttentionBlock(nn.Module):
    """The paper's alternative to cross-Mamba (table VII): each sequence attends to the other."""

    def __init__(self, config: KGCMIConfig) -> None:
        super().__init__()
        hidden_size = config.width
        self.other_norm, self.text_norm = nn.LayerNorm(hidden_size), nn.LayerNorm(hidden_size)
        self.other_attention, self.text_attention = (
            MultiHeadAttention(hidden_size, config.heads) for _ in range(2)
        )
        self.other_fus, self.text_fus = (nn.Linear(hidden_size, hidden_size, bias=False) for _ in range(2))

    def forward(
        self, other_states: Tensor, text: Tensor, text_mask: Tensor, other_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        other_states, text = self.other_norm(other_states), self.text_norm(text)
        return (
            other_states + self.other_fus(self.other_attention(other_states, text, text_mask[:, None])),
            text + self.text_fus(self.text_attention(text, other_states, other_mask[:, None])),
        )


class CrossModalInteraction(nn.Module):
    def __init__(self, config: KGCMIConfig) -> None:
        super().__init__()
        self.eta, self.theta = config.eta, config.theta
        self.map_to_slots = resample_tokens if config.resample_text else pool_excess_tokens
        block_class = CrossAttentionBlock if config.interaction == "attention" else CrossMambaBlock
        depth = 0 if config.interaction == "none" else config.mamba.blocks
        self.vision_blocks = nn.ModuleList(block_class(config) for _ in range(depth))
        self.graph_blocks = nn.ModuleList(block_class(config) for _ in range(depth * config.graph))

    def forward(
        self, queries: Tensor, text: Tensor, knowledge: Tensor | None, text_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the fused sequence (B, Q + T, D) and its attention mask."""
        text, text_mask = self.map_to_slots(text, text_mask, queries.shape[1])
        query_mask = text_mask.new_ones(queries.shape[:2])
        z_t2z, x_text = queries, text
        for block in self.vision_blocks:
            z_t2z, x_text = block(z_t2z, x_text, text_mask, query_mask)  # eq. 7
        if knowledge is not None:
            k_t2k, t_k2t = knowledge, text
            for block in self.graph_blocks:
                k_t2k, t_k2t = block(k_t2k, t_k2t, text_mask, text_mask)  # eq. 8
            x_text = x_text + self.eta * t_k2t + self.theta * k_t2k  # eq. 9
        return torch.cat([z_t2z, x_text], dim=1), torch.cat([query_mask, text_mask], dim=1)


def pool_excess_tokens(text: Tensor, attention_mask: Tensor, slot_count: int) -> tuple[Tensor, Tensor]:
    """Average adjacent tokens of each row that is longer than `slot_count`, instead of truncating it."""
    if text.shape[1] <= slot_count:
        return text, attention_mask
    lengths = attention_mask.sum(1, keepdim=True).clamp(min=slot_count)
    slot_indices = torch.arange(text.shape[1], device=text.device) * slot_count // lengths  # (B, T)
    slots = torch.arange(slot_count, device=text.device)[:, None]
    assignment = (slot_indices[:, None] == slots) & attention_mask[:, None]
    return assignment.to(text.dtype) @ text / assignment.sum(2, keepdim=True).clamp(min=1), assignment.any(2)


def resample_tokens(text: Tensor, attention_mask: Tensor, slot_count: int) -> tuple[Tensor, Tensor]:
    """Resample each row's unpadded tokens to `slot_count` slots by area interpolation.

    Return the slots (B, slot_count, D) and their attention mask, which is all true.
    """
    tokens_per_slot = attention_mask.sum(1).view(-1, 1, 1) / slot_count
    slot_start = torch.arange(slot_count, device=text.device)[:, None] * tokens_per_slot  # (B, Q, 1)
    token_start = torch.arange(text.shape[1], device=text.device)
    overlap = (slot_start + tokens_per_slot).minimum(token_start + 1) - slot_start.maximum(token_start)
    weights = overlap.clamp(min=0) * attention_mask[:, None] / tokens_per_slot  # (B, Q, T)
    return weights.to(text.dtype) @ text, attention_mask.new_ones(len(text), slot_count)
