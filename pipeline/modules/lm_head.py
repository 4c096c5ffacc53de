"""Token logits and losses, computed only at the positions that predict a token."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.batching.batches import IGNORE_INDEX


class LMHead:
    """Apply a language model's output layer, optionally restricted to a `vocabulary` of sorted token ids.

    In a small model, the full output layer dominates the compute cost.
    """

    def __init__(self, output_layer: nn.Linear) -> None:
        self.output_layer = output_layer
        self._cast_weight: tuple[object, Tensor] | None = None

    def compute_logits(self, hidden_states: Tensor, vocabulary: Tensor | None = None) -> Tensor:
        weight, bias = self.output_layer.weight, self.output_layer.bias
        if vocabulary is not None:
            return F.linear(
                hidden_states, weight[vocabulary], None if bias is None else bias[vocabulary]
            ).float()
        device_type = hidden_states.device.type
        # Autocast would cast a frozen weight at every step, which on a CPU costs as much as the product.
        is_eager_cpu = device_type == "cpu" and not torch.compiler.is_compiling()
        if is_eager_cpu and torch.is_autocast_enabled(device_type) and not weight.requires_grad:
            version = weight.data_ptr(), weight._version
            if not self._cast_weight or self._cast_weight[0] != version:
                self._cast_weight = version, weight.to(torch.get_autocast_dtype(device_type))
            return F.linear(hidden_states, self._cast_weight[1], bias).float()
        return self.output_layer(hidden_states).float()

    def compute_losses(
        self, hidden_states: Tensor, labels: Tensor, vocabulary: Tensor | None = None, smoothing: float = 0
    ) -> Tensor:
        """Return the cross-entropy (N,) of `labels` given `hidden_states` (N, D), or 0 for IGNORE_INDEX."""
        if vocabulary is not None:
            labels = torch.searchsorted(vocabulary, labels).where(labels != IGNORE_INDEX, IGNORE_INDEX)
        logits = self.compute_logits(hidden_states, vocabulary)
        return F.cross_entropy(logits, labels, reduction="none", label_smoothing=smoothing)
