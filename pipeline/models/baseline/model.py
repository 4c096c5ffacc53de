"""The baseline: cross-attention from question tokens to image tokens, mean pooling and a classifier."""

from collections.abc import Callable, Sequence
from typing import Self

from torch import Tensor, nn

from ...data.batching.batches import TrainingExamples
from ...modules.answer_classifier import AnswerClassifier
from ...modules.attention import ImageTokenEmbedding, QueryDecoderLayer
from ...modules.backbones import BackboneLoader
from ...modules.text_encoder import TextEncoder
from ...modules.vision_encoder import VisionEncoder
from ..base import ModelResources
from ..classification import ClassificationBatch, ClassificationCollator, VQAClassifier
from .config import BaselineConfig, BaselineModelConfig


class Baseline(VQAClassifier):
    kind = "baseline"
    config_class = BaselineModelConfig
    text_encoder: TextEncoder

    def __init__(self, config: BaselineModelConfig, backbones: BackboneLoader) -> None:
        super().__init__(config, backbones)
        hidden_size = config.width
        self.vision = VisionEncoder(config.shared_vision, backbones).requires_grad_(False)
        self.text_encoder = TextEncoder(config.text_encoder, backbones).requires_grad_(False)
        self.image_tokens = ImageTokenEmbedding(self.vision.token_count, self.vision.hidden_size, hidden_size)
        self.project_text = nn.Sequential(
            nn.Linear(self.text_encoder.hidden_size, hidden_size), nn.LayerNorm(hidden_size)
        )
        self.layers = nn.ModuleList(
            QueryDecoderLayer(hidden_size, config.heads, 2 * hidden_size, config.dropout)
            for _ in range(config.layers)
        )
        self.classifier = AnswerClassifier(
            hidden_size, len(config.answers), label_smoothing=config.label_smoothing
        )
        self.classifier.reset_output_layer()

    @classmethod
    def create(cls, settings: BaselineConfig, examples: TrainingExamples, resources: ModelResources) -> Self:
        config = BaselineModelConfig(**settings.model_dump(), shared_vision=resources.vision)
        backbones = BackboneLoader()
        return cls(cls.extend_config(config, examples, backbones), backbones)

    def fit_feature_scalers(self, sample_features: Callable[[str], Tensor]) -> None:
        self.image_tokens.fit_scaler(sample_features("vision"))

    def create_collator(self, cached_questions: Sequence[str] = ()) -> ClassificationCollator:
        return ClassificationCollator(
            self.text_encoder.create_collator(cached_questions), self.config.answers
        )

    def compute_logits(self, batch: ClassificationBatch) -> Tensor:
        assert batch.questions is not None
        image_tokens = self.image_tokens(self.vision(batch.images["vision"]))
        tokens, mask = self.project_text(self.text_encoder(batch.questions)), batch.questions.attention_mask
        for layer in self.layers:
            tokens = layer(tokens, image_tokens, mask[:, None], image_indices=batch.image_indices)
        return self.classifier(tokens, mask)

    def forward(self, batch: ClassificationBatch) -> dict[str, Tensor]:
        assert batch.labels is not None
        return {"loss": self.classifier.compute_loss(self.compute_logits(batch), batch.labels)}


Model = Baseline
