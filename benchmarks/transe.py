"""Benchmark the training time that TransE needs to reach the final filtered MRR of PyKEEN's defaults."""

import gc
import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from pykeen.datasets import UMLS
from pykeen.pipeline import pipeline
from pykeen.training.callbacks import TrainingCallback
from pykeen.triples import CoreTriplesFactory

from kg.transe.config import TransEConfig
from kg.transe.evaluation import compute_filtered_ranks, sample_test_mask
from kg.transe.train import SharedNegativesTrainingLoop, get_embeddings

from .harness import ResultRow, create_result_row, measure_time_and_memory, require

PLATEAU_EPOCHS = 20  # the baseline stops after this many epochs without a 1% improvement
TARGET_MRR_FRACTION = 0.98  # of the baseline's best MRR
MAX_EPOCHS = 400


class StopTraining(Exception):
    pass


class EvaluationCallback(TrainingCallback):
    """Record the MRR and the cumulative training time after each epoch.

    Raises `StopTraining` once the MRR reaches `target_mrr`, or plateaus if `target_mrr` is None.
    """

    def __init__(
        self, test_triples: np.ndarray, all_triples: np.ndarray, target_mrr: float | None = None
    ) -> None:
        super().__init__()
        self.test_triples, self.all_triples, self.target_mrr = test_triples, all_triples, target_mrr
        self.elapsed_seconds, self.mrr_history = [0.0], [0.0]
        self.epoch_start_time = time.perf_counter()

    def post_epoch(self, epoch: int, epoch_loss: float, **kwargs: Any) -> None:
        self.elapsed_seconds.append(self.elapsed_seconds[-1] + time.perf_counter() - self.epoch_start_time)
        model: Any = self.model
        ranks = compute_filtered_ranks(
            **get_embeddings(model),
            test_triples=self.test_triples,
            all_triples=self.all_triples,
            norm=model.interaction.p,
        )
        self.mrr_history.append(ranks.reciprocal().mean().item())
        if self._should_stop():
            raise StopTraining
        self.epoch_start_time = time.perf_counter()

    def get_seconds_to_reach(self, target_mrr: float) -> float:
        best_mrr = max(self.mrr_history)
        require(best_mrr >= target_mrr, f"The best MRR is {best_mrr:.3f}, below the target {target_mrr:.3f}.")
        history = zip(self.elapsed_seconds, self.mrr_history, strict=True)
        return next(seconds for seconds, mrr in history if mrr >= target_mrr)

    def _should_stop(self) -> bool:
        if self.target_mrr:
            return self.mrr_history[-1] >= self.target_mrr
        return max(self.mrr_history) < 1.01 * max(self.mrr_history[:-PLATEAU_EPOCHS], default=0)


def train_baseline(triples: CoreTriplesFactory, callback: EvaluationCallback) -> None:
    pipeline(
        training=triples,
        testing=triples,
        model="TransE",
        model_kwargs={"embedding_dim": TransEConfig().dimension},
        epochs=MAX_EPOCHS,
        training_kwargs={"callbacks": callback, "use_tqdm": False},
        random_seed=0,
        device="cpu",
    )


def train_candidate(triples: CoreTriplesFactory, callback: EvaluationCallback) -> None:
    SharedNegativesTrainingLoop(TransEConfig(), triples).train(triples, MAX_EPOCHS, callbacks=callback)


def run_training(
    train_embeddings: Callable[..., None],
    triples: CoreTriplesFactory,
    create_callback: Callable[[], EvaluationCallback],
) -> EvaluationCallback:
    gc.freeze()  # otherwise PyKEEN's gc.collect() in each epoch dominates the baseline's time
    callback = create_callback()
    with suppress(StopTraining):
        train_embeddings(triples, callback)
    return callback


def generate_lattice_triples(side_length: int) -> np.ndarray:
    """Generate a cubic lattice with one relation for each neighbor offset, which translations can fit."""
    grid_points = np.argwhere(np.ones((side_length,) * 3))
    offsets = [offset for offset in np.argwhere(np.ones((3,) * 3)) - 1 if 0 < abs(offset).sum() < 3]
    triples = []
    for relation, offset in enumerate(offsets):
        heads = np.flatnonzero(((grid_points + offset >= 0) & (grid_points + offset < side_length)).all(1))
        tails = heads + offset @ [side_length**2, side_length, 1]
        triples.append(np.stack([heads, np.full_like(heads, relation), tails], axis=1))
    return np.concatenate(triples)


def benchmark_transe(profile: str | None) -> Iterator[ResultRow]:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    graphs = {
        "PyKEEN's UMLS": UMLS().merged().mapped_triples.numpy(),
        "A lattice": generate_lattice_triples(12),
    }
    for name, all_triples in graphs.items():
        test_mask = sample_test_mask(all_triples, fraction=min(0.05, 300 / len(all_triples)), seed=0)
        triples = CoreTriplesFactory.create(torch.from_numpy(all_triples[~test_mask]))
        create_callback = partial(EvaluationCallback, all_triples[test_mask], all_triples)
        run_baseline = partial(run_training, train_baseline, triples, create_callback)
        baseline_callback, _, baseline_mb = measure_time_and_memory(run_baseline)
        target_mrr = TARGET_MRR_FRACTION * max(baseline_callback.mrr_history)
        candidate = partial(run_training, train_candidate, triples, partial(create_callback, target_mrr))
        callbacks, _, peak_mb = zip(*(measure_time_and_memory(candidate) for _ in range(3)), strict=True)
        yield create_result_row(
            "transe",
            f"{name}: {len(all_triples):,} facts, MRR {target_mrr:.2f}",
            "PyKEEN's defaults",
            float(np.median([callback.get_seconds_to_reach(target_mrr) for callback in callbacks])),
            baseline_callback.get_seconds_to_reach(target_mrr),
            peak_mb[0],
            baseline_mb,
        )
