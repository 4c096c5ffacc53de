"""Build arrays of (head, relation, tail) indices."""

import numpy as np
import torch


def concatenate_splits(dataset):
    return torch.cat(
        [split.mapped_triples for split in (dataset.training, dataset.validation, dataset.testing)]
    ).numpy()


def add_inverse_triples(triples):
    return np.concatenate([triples, triples[:, ::-1] + [0, triples[:, 1].max() + 1, 0]])
