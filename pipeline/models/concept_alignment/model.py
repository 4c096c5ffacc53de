"""The stage-one model, which predicts a caption from a vision prefix and from a knowledge prefix.

B captions, N nodes, E edges, R relations, P image tokens, C channels, V vision tokens, K concepts,
D hidden size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched, chain
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...data.batching.packing import tokenize_targets
from ...modules.backbone_config import VisionConfig
from ...modules.backbones import BackboneLoader
from ...modules.egat import EGAT
from ...modules.knowledge_adapter import KnowledgeAdapter
from ...modules.prefix_lm import PrefixLM
from ...modules.vision_encoder import VisionEncoder
from ..manifest import STAGE_ONE
from ..serialization import SerializableModel
from .collator import CaptionBatch, CaptionCollator
from .config import AlignmentConfig, AlignmentModelConfig, GraphShape

TOKENIZER_BATCH_SIZE = 10_000


@dataclass(frozen=True)
class EmbeddedGraph:
    edges: Tensor  # (E, 3): head, relation, tail
    entities: Tensor  # (N, d_k), from TransE
    relations: Tensor  # (R, d_k), from TransE
    descriptions: Tensor  # (N, d_t)
    types: Tensor  # (N, d_t)

    def compute_node_features(self) -> Tensor:
        """Compute equation 3. The norm has no affine parameters, since a linear layer follows it."""
        features = torch.cat([self.entities, self.descriptions + self.types], dim=1)
        return F.layer_norm(features, features.shape[1:])

    def randomize_nodes(self) -> Self:
        names = "entities", "descriptions", "types"
        return replace(self, **{name: torch.randn_like(getattr(self, name)) for name in names})

    @property
    def shape(self) -> GraphShape:
        return GraphShape(
            nodes=len(self.entities),
            edges=len(self.edges),
            relations=len(self.relations),
            node_width=self.entities.shape[1] + self.descriptions.shape[1],
            relation_width=self.relations.shape[1],
        )


class ConceptAlignment(SerializableModel):
    kind = STAGE_ONE
    config_class = AlignmentModelConfig
    vocabulary: Tensor | None

    def __init__(self, config: AlignmentModelConfig, backbones: BackboneLoader) -> None:
        super().__init__(config, backbones)
        hidden_size, graph = config.adapter.width, config.graph
        self.vision = VisionEncoder(config.vision, backbones)
        node_shape, relation_shape = (graph.nodes, graph.node_width), (graph.relations, graph.relation_width)
        self.knowledge = EGAT(node_shape, relation_shape, graph.edges, hidden_size, config.graph_layers)
        self.concept_norm = nn.LayerNorm(hidden_size)
        self.adapter = KnowledgeAdapter(config.adapter, self.vision.token_count, self.vision.hidden_size)
        self.language_model = PrefixLM(config.language_model, hidden_size, backbones)
        vocabulary = torch.tensor(config.vocabulary) if config.vocabulary else None
        self.register_buffer("vocabulary", vocabulary, persistent=False)

    @classmethod
    def create(
        cls, settings: AlignmentConfig, vision: VisionConfig, graph: EmbeddedGraph, captions: Sequence[str]
    ) -> Self:
        """Build a new model for `graph`. `captions` determine the vocabulary."""
        token_ids: set[int] = set()
        if settings.caption_vocabulary:
            tokenizer = BackboneLoader().load_tokenizer("language_model", settings.language_model)
            for chunk in batched(captions, TOKENIZER_BATCH_SIZE, strict=False):
                token_ids.update(chain(*tokenize_targets(tokenizer, chunk, settings.caption_tokens)))
        config = AlignmentModelConfig(
            **settings.model_dump(), vision=vision, graph=graph.shape, vocabulary=sorted(token_ids)
        )
        model = cls(config, BackboneLoader())
        graph = graph.randomize_nodes() if settings.random_nodes else graph
        model.knowledge.set_graph(graph.compute_node_features(), graph.relations, graph.edges)
        return model

    def create_collator(self) -> CaptionCollator:
        return CaptionCollator(self.config, self.language_model.tokenizer, self.knowledge.create_sampler())

    def compute_prefixes(self, batch: CaptionBatch) -> tuple[Tensor, Tensor]:
        """Return the vision prefixes (B, V, D) and the padded knowledge prefixes (B, K, D)."""
        features, mask = self.vision(batch.images), batch.concept_mask  # (B, P, C), (B, K)
        embeddings = self.concept_norm(self.knowledge(batch.subgraph))  # eq. 3-5
        queries = F.embedding(batch.concept_indices, embeddings)  # (B, K, D)
        return self.adapter.compute_both_prefixes(features, queries, mask)

    def forward(self, batch: CaptionBatch) -> dict[str, Tensor]:
        """Return the batch mean of −log p(caption | prefix) for each prefix type, and their sum as `loss`."""
        vision, knowledge = self.compute_prefixes(batch)
        concept_positions = batch.concept_rows * knowledge.shape[1] + batch.concept_columns
        prefixes = torch.cat(
            [vision.flatten(0, 1), knowledge.flatten(0, 1).index_select(0, concept_positions)]
        )
        losses, batch_size = self.language_model(prefixes, batch.sequences, self.vocabulary), len(vision)
        vision_loss = losses[:batch_size].mean()  # eq. 6
        knowledge_loss = losses[batch_size:].sum() / batch_size  # eq. 7; 0 for a caption without concepts
        return {"loss": vision_loss + knowledge_loss, "vision": vision_loss, "knowledge": knowledge_loss}
