"""Settings and saved state of graph answering. This module does not import torch."""

from pydantic import BaseModel, PositiveInt

from ..modules.backbone_config import BackboneConfig


class GraphAnswerSettings(BaseModel, extra="forbid", frozen=True):
    """A profile's `<model>.model.graph_answers`, where `true` selects these defaults."""

    text_encoder: BackboneConfig = BackboneConfig(checkpoint="sentence-transformers/all-MiniLM-L6-v2")
    width: PositiveInt = 128  # the hidden size of the entity grounder
    grounding_steps: PositiveInt = 800
    reasoning_steps: PositiveInt = 400


class GateState(BaseModel, extra="forbid", frozen=True):
    """The parameters of `gate.py`. The defaults are the prior of the fitted weights."""

    weights: tuple[float, ...] = (0.0, 0.0, 0.0, 1.0, 2.0, -1.0)
    threshold: float = 0.5  # the lowest probability at which an image route cites


class GraphAnswerState(BaseModel, extra="forbid", frozen=True):
    """The non-tensor state of a fitted `GraphAnswerer`, saved in config.json."""

    settings: GraphAnswerSettings
    image_shape: tuple[int, int]  # tokens and channels of the image features
    concepts: list[str]  # the names that the grounder was trained to find
    concept_heads: dict[str, str] = {}  # the head of each concept that the graph spells differently
    concept_relations: dict[str, list[str]] = {}  # each concept's relations in the training triples
    yes_no: tuple[str, str]  # as the training set spells them
    # These hold the results of `hash_texts`, so config.json has no text of a question or a triple.
    network_forms: list[int] = []  # forms of the training questions that the network may answer
    learned_facts: list[int] = []  # (head, relation) and (head, relation, tail), if the tail is an answer
    gate: GateState = GateState()
