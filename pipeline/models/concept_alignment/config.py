"""Settings of the stage-one model."""

from typing import ClassVar

from pydantic import BaseModel, NonNegativeInt, PositiveInt

from ...modules.backbone_config import BackboneConfig, VisionConfig
from ...modules.transformer_config import AdapterConfig


class AlignmentConfig(BaseModel, extra="forbid", frozen=True):
    PARTS: ClassVar = ("vision", "knowledge", "adapter", "language_model")

    adapter: AdapterConfig
    language_model: BackboneConfig
    knowledge: bool = True  # the adapter's knowledge path and its loss
    graph_layers: NonNegativeInt = 2  # EGAT layers; 0 is a linear projection of each node's features
    random_nodes: bool = False  # a control: random vectors replace the TransE and text embeddings
    caption_tokens: PositiveInt = 128  # longer captions are truncated
    caption_concepts: PositiveInt = 32  # the maximum number of concept queries for a caption
    caption_vocabulary: bool = False  # restrict the softmax to the tokens of the captions
    standardise: bool = False  # standardize each image feature with statistics of the training images


class GraphShape(BaseModel, extra="forbid", frozen=True):
    nodes: int
    edges: int
    relations: int
    node_width: int
    relation_width: int


class AlignmentModelConfig(AlignmentConfig, frozen=True):
    vision: VisionConfig
    graph: GraphShape
    vocabulary: list[int] = []  # sorted token ids, if `caption_vocabulary` is true
