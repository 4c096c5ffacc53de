"""Settings and saved state of the postprocessing. This module does not import torch."""

from pydantic import BaseModel, Field, PositiveInt

from ..graph_answers.config import GraphAnswerState


class RerankerSettings(BaseModel, extra="forbid", frozen=True):
    """A profile's `<model>.model.opinions`. `recall` and `quote` are disabled by default."""

    recall: float = Field(default=0, ge=0, le=50)  # the weight of the kernel ridge scores
    quote: bool = False  # allow a span of the question as the answer

    @property
    def is_enabled(self) -> bool:
        return bool(self.recall or self.quote)


class RerankerConstants(BaseModel, extra="forbid", frozen=True):
    """Reranker hyperparameters, tuned on the validation set and saved with each model."""

    ridge: float = 0.02
    same_image_weight: float = 0.1  # of a question-independent kernel term for identical images
    same_image_sharpness: float = 100  # a narrow Gaussian, since a threshold would not be a valid kernel
    topic_sharpness: float = 5
    prefix_sharpness: float = 8  # the first tokens predict the answer type better than the mean embedding
    typical_fraction: float = 0.02  # no penalty for answers much more frequent among similar questions
    min_fraction: float = 1e-4
    min_probability: float = 0.003  # smooths the model's probabilities, so that no answer has probability 0
    model_candidate_count: int = 4  # constant, so that the top answer is independent of the requested k
    ridge_candidate_count: int = 64
    grid_size: int = 4  # image patches are pooled to grid_size × grid_size
    max_span_words: int = 3


class RerankerState(BaseModel, extra="forbid", frozen=True):
    """The shapes and vocabulary of a fitted reranker."""

    question_shape: tuple[int, ...] = ()
    image_shape: tuple[int, ...] = ()
    answers: list[str] = []
    negation_words: list[str] = []  # nonempty only for models saved in format 1
    constants: RerankerConstants = RerankerConstants()


class QuestionDetectorState(BaseModel, extra="forbid", frozen=True):
    bucket_count: PositiveInt
    buckets: list[int]  # those of the training words


class PostprocessingConfig(BaseModel, extra="forbid", frozen=True):
    opinions: RerankerSettings = RerankerSettings()
    reranker: RerankerState | None = None  # None if disabled in the settings or by validation
    graph_answers: GraphAnswerState | None = None
    cites_graph: bool = True  # false if `graph_answers` only retrieves facts for the network's prompt
    ood_shape: tuple[int, ...] | None = None  # of the out-of-distribution detector's components
    question_detector: QuestionDetectorState | None = None  # None in formats 1 and 2
