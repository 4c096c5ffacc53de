"""The frozen vision tower and projector of a vision-language model. I images, P tokens, C channels."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from ...devices import disable_autocast
from ...modules.backbone_config import VisionConfig
from ...modules.image_encoder import ImageEncoder


class VisionTower(ImageEncoder):
    """Takes over `network`, and removes its language model.

    The channels are the image tokens' input embeddings, followed by any features that the checkpoint adds to
    its first layers (Qwen3-VL's DeepStack). The global token is their mean, and is not in any prompt.
    """

    def __init__(self, config: VisionConfig, network: Any, image_processor: Any) -> None:
        super().__init__(config)
        network.set_decoder(nn.Identity())
        network.set_output_embeddings(nn.Identity())
        self.network, self.image_processor = network, image_processor

    def compute_features(self, pixels: Tensor) -> Tensor:
        inputs = self.image_processor(images=[[image] for image in pixels.cpu()], return_tensors="pt")
        inputs = inputs.to(self.device, dtype=self.network.dtype)
        names = inspect.signature(self.network.get_image_features).parameters.keys() & inputs.keys()
        with disable_autocast(self.device):  # the weights already have the device's dtype
            output = self.network.get_image_features(
                **{name: inputs[name] for name in names}, return_dict=True
            )
        levels = output.pooler_output, *output.get("deepstack_features", ())
        tokens = torch.cat([torch.stack(list(level)) for level in levels], dim=2).float()
        return torch.cat([tokens.mean(1, keepdim=True), tokens], dim=1)
