"""The interface that fine-tuning, evaluation and inference require of a VQA model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from ..data.batching.batches import TrainingExamples
from ..data.batching.collators import QuestionCollator
from ..modules.backbone_config import VisionConfig
from ..modules.backbones import BackboneLoader
from ..modules.image_encoder import ImageEncoder
from ..modules.text_encoder import TextEncoder
from .config import PretrainedComponentsConfig
from .manifest import STAGE_ONE, read_manifest
from .serialization import SerializableModel, load_weights


class Candidate(NamedTuple):
    answer: str
    probability: float


@dataclass(frozen=True)
class ModelResources:
    """The artifacts of upstream stages. A model loads only the artifacts that its config declares."""

    vision: VisionConfig  # the profile's `vision`, whose features or pixels are cached
    stage_one_directory: Path
    organ_graph_file: Path

    def read_stage_one_config(self) -> PretrainedComponentsConfig:
        return PretrainedComponentsConfig(**read_manifest(self.stage_one_directory, STAGE_ONE)[1])


class VQAModel(SerializableModel, ABC):
    """The base class of VQA models. Inputs are tensor batches from `create_collator`, never raw text.

    An image encoder named `vision` must be built from the profile's `vision`, and reads the shared cache.
    """

    RESIZED_TENSORS: ClassVar[tuple[str, ...]] = ()  # the tensors whose shape `extend_config` can change
    text_encoder: TextEncoder | None

    @classmethod
    @abstractmethod
    def create(cls, settings: Any, examples: TrainingExamples, resources: ModelResources) -> Self:
        """Build a new model from the profile's `settings`, for the training set `examples`."""

    @classmethod
    @abstractmethod
    def extend_config(cls, config: Any, examples: TrainingExamples, backbones: BackboneLoader) -> Any:
        """Return a copy of `config` whose vocabularies cover `examples`."""

    @classmethod
    def from_pretrained_for_training(cls, directory: Path, examples: TrainingExamples) -> Self:
        """Load a fine-tuned model from `directory`, and extend its vocabularies to cover `examples`."""
        backbones = BackboneLoader(directory, offline=True)
        model = cls(cls.extend_config(cls.read_config(directory), examples, backbones), backbones)
        load_weights(model, directory, resized_names=cls.RESIZED_TENSORS)
        model.fit_text_classifiers(examples)
        return model

    @classmethod
    def validate_checkpoint(cls, settings: Any, directory: Path) -> None:
        """Raise an exception unless `directory` is usable as the base model. See `HAS_BASE_MODEL`."""

    @classmethod
    def create_cached_encoder(cls, source: Any, device: torch.device) -> ImageEncoder:
        """Build the config's `CACHED_ENCODER` from `source`: the profile's settings, or a saved model."""
        raise NotImplementedError

    def load_pretrained_weights(self, stage_one_directory: Path, *module_names: str) -> None:
        for name in module_names:
            load_weights(self.get_submodule(name), stage_one_directory, prefix=f"{name}.")

    def fit_text_classifiers(self, examples: TrainingExamples) -> None:
        """Fit the text classifiers on `examples`. The training loop does not update them."""

    def fit_feature_scalers(self, sample_features: Callable[[str], Tensor]) -> None:
        """Fit a new model's scalers. `sample_features(name)` encodes training images with that encoder."""

    @property
    def image_encoders(self) -> dict[str, ImageEncoder]:
        """The image encoders, by their keys in `QuestionBatch.images`."""
        return {name: child for name, child in self.named_children() if isinstance(child, ImageEncoder)}

    @property
    def is_zero_shot(self) -> bool:
        """Whether the model has had no training on questions, and so may answer in sentences."""
        return False

    def get_graph_nodes(self) -> tuple[list[str], Any]:
        """Return the node names and the module that outputs their embeddings, for attribution."""
        return [], None

    @abstractmethod
    def create_collator(self, cached_questions: Sequence[str] = ()) -> QuestionCollator:
        """Return the collator. A frozen text encoder encodes `cached_questions` once, in advance."""

    @abstractmethod
    def forward(self, batch: Any) -> dict[str, Tensor]:
        """Return the `loss` to minimize and any of its terms, each a mean over the batch."""

    @abstractmethod
    def predict_top_k(self, batch: Any, k: int) -> list[list[Candidate]]:
        """Return up to `k` candidates for each question. The first is the model's answer."""

    @abstractmethod
    def compute_answer_log_probs(self, batch: Any) -> Tensor:
        """Return the differentiable log-probability (B,) of each answer in the batch."""
