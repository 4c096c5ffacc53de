"""FiLM conditioning of token embeddings on the pooled image and question (`gate`, an extension to the paper).

A shallow language model needs many epochs to learn to attend to the vision prefix, and a few thousand
questions are too few to learn paraphrase invariance. FiLM injects image and sentence features directly.
B questions, I images, P image tokens, C channels, H the language model's hidden size.
"""

import torch
from torch import Tensor, nn

from ...modules.feature_scaler import FeatureScaler, pool_features

# The initial standard deviation of each term. That of GPT-2's token embeddings is about 0.14.
SCALE_STD, SHIFT_STD, SENTENCE_STD = 0.5, 0.05, 0.15
# Adam moves each weight by about the learning rate, so the input norm sets a layer's effective rate.
INPUT_NORM = 20.0


class FiLMConditioner(FeatureScaler):
    def __init__(self, channel_count: int, sentence_size: int, hidden_size: int) -> None:
        super().__init__(2 * channel_count)
        self.image = nn.Linear(2 * channel_count, 2 * hidden_size, bias=False)
        self.sentence = nn.Linear(sentence_size, hidden_size, bias=False)
        for layer in (self.image, self.sentence):
            nn.init.normal_(layer.weight, std=1 / INPUT_NORM)

    def fit_scaler(self, features: Tensor) -> None:
        self.fit_statistics(pool_features(features), min_std=1e-2)

    def forward(self, features: Tensor, image_indices: Tensor, sentences: Tensor) -> Tensor:
        """Return scales and shifts (B, 2H), from `features` (I, P, C) and unit-norm `sentences`."""
        images = self.standardize(pool_features(features)) * INPUT_NORM / len(self.mean) ** 0.5
        scale, shift = self.image(images).index_select(0, image_indices).chunk(2, dim=1)
        sentence = self.sentence(INPUT_NORM * sentences)
        scale = 1 + SCALE_STD * scale
        return torch.cat([scale, SHIFT_STD * shift + SENTENCE_STD * sentence * scale], dim=1)
