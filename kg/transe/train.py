"""Train TransE on the caption graph with PyKEEN."""

import gc
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pykeen.models import TransE
from pykeen.training import SLCWATrainingLoop
from pykeen.triples import CoreTriplesFactory
from pykeen.triples.instances import SLCWABatch
from safetensors.torch import save_file
from torch import Tensor

from ..files import read_table, write_json
from .config import TransEConfig
from .evaluation import compute_filtered_ranks, sample_test_mask

NORM = 2
# Entity embeddings have unit norm, so unscaled distances give a nearly uniform softmax.
LOGIT_SCALE = 5.0


def embed_graph(
    config: TransEConfig, graph_directory: Path, output_directory: Path, device: torch.device | str = "cpu"
) -> dict:
    """Write `embeddings.safetensors` and `metrics.json` to `output_directory`, and return the metrics."""
    nodes, relations, edges = (read_table(graph_directory, name) for name in ("nodes", "relations", "edges"))
    triples = edges.select("head", "relation", "tail").to_numpy().astype(np.int64)
    test_mask = sample_test_mask(triples, config.held_out, config.seed)

    def create_factory(rows: np.ndarray) -> CoreTriplesFactory:
        return CoreTriplesFactory(torch.from_numpy(rows), len(nodes), len(relations))

    loop = SharedNegativesTrainingLoop(config, create_factory(triples), device)
    loop.train(create_factory(triples[~test_mask]), config.epochs)
    metrics: dict = {"held_out_facts": int(test_mask.sum()), "mrr": None, "hits_at_10": None}
    if test_mask.any():
        ranks = compute_filtered_ranks(
            **get_embeddings(loop.model), test_triples=triples[test_mask], all_triples=triples, norm=NORM
        )
        metrics["mrr"] = round(ranks.reciprocal().mean().item(), 4)
        metrics["hits_at_10"] = round((ranks <= 10).float().mean().item(), 4)
        # After the evaluation, continue training on all triples.
        total_epochs = config.epochs + max(1, config.epochs // 4)
        loop.train(create_factory(triples), total_epochs, continue_training=True)
    save_file(get_embeddings(loop.model), output_directory / "embeddings.safetensors")
    write_json(output_directory / "metrics.json", metrics)
    return metrics


def get_embeddings(model: Any) -> dict[str, Tensor]:
    """Return the entity and relation embeddings of a PyKEEN model, on the CPU."""
    return {
        "entities": model.entity_representations[0]().detach().cpu().contiguous(),
        "relations": model.relation_representations[0]().detach().cpu().contiguous(),
    }


class SharedNegativesTrainingLoop(SLCWATrainingLoop):
    """Train a new TransE model with a softmax loss over negatives that all triples of a batch share.

    One matrix product scores the shared negatives, so hundreds cost about as much as a few per triple.
    """

    def __init__(
        self, config: TransEConfig, triples_factory: CoreTriplesFactory, device: torch.device | str = "cpu"
    ) -> None:
        model = TransE(
            triples_factory=triples_factory,
            embedding_dim=config.dimension,
            scoring_fct_norm=NORM,
            random_seed=config.seed,
        ).to(device)
        super().__init__(
            model=model,
            triples_factory=triples_factory,
            optimizer=torch.optim.Adam(model.parameters(), config.learning_rate, fused=True),
            automatic_memory_optimization=False,
        )
        self.config = config

    def train(self, *args: Any, **kwargs: Any) -> list[float] | None:
        options: dict = {"batch_size": self.config.batch_size, "use_tqdm": False, "pin_memory": False}
        # PyKEEN calls gc.collect() in every epoch. Excluding the imported libraries' objects from it
        # reduces 40 epochs on 378 triples from 11 s to 0.4 s.
        gc.freeze()
        try:
            return super().train(*args, **options | kwargs)
        finally:
            gc.unfreeze()

    def _process_batch(self, batch: SLCWABatch, start: int, stop: int, *args: Any, **kwargs: Any) -> Tensor:
        """Compute the loss of B triples against K negatives, with embedding dimension D."""
        entities: Any = self.model.entity_representations
        relations: Any = self.model.relation_representations
        triples = batch["positives"][start:stop].to(self.device)
        negative_ids = torch.randperm(self.model.num_entities)[: self.config.negatives].to(self.device)
        embeddings = entities[0](torch.cat([triples[:, 0], triples[:, 2], negative_ids]))
        head, tail, negatives = embeddings.split([len(triples), len(triples), len(negative_ids)])
        relation = relations[0](triples[:, 1])

        queries = torch.cat([head + relation, tail - relation])  # (2B, D)
        positive_distances = (head + relation - tail).norm(dim=1, keepdim=True).repeat(2, 1)  # (2B, 1)
        distances = torch.cat([positive_distances, torch.cdist(queries, negatives)], dim=1)  # (2B, 1 + K)
        return -(-LOGIT_SCALE * distances).log_softmax(dim=1)[:, 0].mean()
