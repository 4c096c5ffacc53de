"""MMCAP: a language model generates the answer after the image's vision prefix and a prompt."""

import copy
from collections.abc import Callable, Sequence
from itertools import batched
from typing import Self

from torch import Tensor

from ...data.batching.batches import TrainingExamples
from ...modules.backbones import BackboneLoader
from ...modules.knowledge_adapter import KnowledgeAdapter
from ...modules.prefix_lm import PrefixLM
from ...modules.text_encoder import TextEncoder
from ...modules.type_classifier import TypeClassifier
from ...modules.vision_encoder import VisionEncoder
from ..base import Candidate, ModelResources, VQAModel
from .collator import MMCAPBatch, MMCAPCollator, tokenize_answers
from .config import MMCAPConfig, MMCAPModelConfig
from .film import FiLMConditioner


class MMCAP(VQAModel):
    kind = "mmcap"
    config_class = MMCAPModelConfig
    RESIZED_TENSORS = ("answer_type.weight", "content_type.weight")

    def __init__(self, config: MMCAPModelConfig, backbones: BackboneLoader) -> None:
        super().__init__(config, backbones)
        stage_one = config.stage_one
        self.vision = VisionEncoder(stage_one.vision, backbones).requires_grad_(False)
        self.adapter = KnowledgeAdapter(stage_one.adapter, self.vision.token_count, self.vision.hidden_size)
        self.language_model = PrefixLM(stage_one.language_model, stage_one.adapter.width, backbones)
        self.text_encoder = TextEncoder(config.gate, backbones) if config.gate else None
        self.gate = self.text_encoder and FiLMConditioner(
            self.vision.hidden_size, self.text_encoder.hidden_size, self.language_model.hidden_size
        )
        self.answer_type = TypeClassifier(config.answer_types)
        self.content_type = TypeClassifier(config.content_types)

    @classmethod
    def create(cls, settings: MMCAPConfig, examples: TrainingExamples, resources: ModelResources) -> Self:
        config = MMCAPModelConfig(**settings.model_dump(), stage_one=resources.read_stage_one_config())
        backbones = BackboneLoader(resources.stage_one_directory)
        model = cls(cls.extend_config(config, examples, backbones), backbones)
        model.load_pretrained_weights(resources.stage_one_directory, "vision", "adapter", "language_model")
        model.fit_text_classifiers(examples)
        return model

    @classmethod
    def extend_config(
        cls, config: MMCAPModelConfig, examples: TrainingExamples, backbones: BackboneLoader
    ) -> MMCAPModelConfig:
        vocabulary: set[int] = set()
        if config.answer_vocabulary:
            tokenizer = backbones.load_tokenizer("language_model", config.stage_one.language_model)
            answers = tokenize_answers(tokenizer, examples.answers, config.answer_tokens)
            vocabulary = {tokenizer.eos_token_id}.union(config.vocabulary, *answers)
        return config.model_copy(
            update={
                "answer_types": sorted(set(examples.answer_types)),
                "content_types": sorted(set(filter(None, examples.content_types))),
                "vocabulary": sorted(vocabulary),
            }
        )

    def fit_text_classifiers(self, examples: TrainingExamples) -> None:
        self.answer_type.fit(examples.questions, examples.answer_types)
        self.content_type.fit(examples.questions, examples.content_types)

    def fit_feature_scalers(self, sample_features: Callable[[str], Tensor]) -> None:
        if self.gate:
            self.gate.fit_scaler(sample_features("vision"))

    def create_collator(self, cached_questions: Sequence[str] = ()) -> MMCAPCollator:
        classifiers = [self.answer_type, self.content_type] if self.config.type_prompt else []
        return MMCAPCollator(
            self.config,
            self.language_model.tokenizer,
            [copy.deepcopy(classifier).cpu() for classifier in classifiers],
            self.text_encoder.create_collator(cached_questions) if self.text_encoder else None,
        )

    def compute_conditioning(self, batch: MMCAPBatch) -> tuple[Tensor, Tensor | None]:
        """Return the concatenated vision prefixes, and each question's FiLM parameters."""
        features, film = self.vision(batch.images["vision"]), None
        if self.gate and self.text_encoder and batch.questions is not None:
            film = self.gate(
                features, batch.image_indices, self.text_encoder.embed_sentences(batch.questions)
            )
        return self.adapter(features).flatten(0, 1), film

    def compute_answer_losses(self, batch: MMCAPBatch, label_smoothing: float = 0) -> Tensor:
        """Compute equation 8 for each answer."""
        prefixes, film = self.compute_conditioning(batch)
        return self.language_model(prefixes, batch.sequences, batch.vocabulary, film, label_smoothing)

    def forward(self, batch: MMCAPBatch) -> dict[str, Tensor]:
        return {"loss": self.compute_answer_losses(batch, self.config.label_smoothing).mean()}

    def compute_answer_log_probs(self, batch: MMCAPBatch) -> Tensor:
        return -self.compute_answer_losses(batch)

    def predict_top_k(self, batch: MMCAPBatch, k: int) -> list[list[Candidate]]:
        prefixes, film = self.compute_conditioning(batch)
        k = min(k, len(self.config.vocabulary) or k)
        output_ids, probabilities = self.language_model.generate(
            prefixes, batch.sequences, self.config.answer_tokens, k, batch.vocabulary, film
        )
        texts = self.language_model.tokenizer.batch_decode(output_ids, skip_special_tokens=True)
        candidates = map(Candidate, map(str.strip, texts), probabilities.tolist(), strict=True)
        return list(map(list, batched(candidates, k, strict=True)))


Model = MMCAP
