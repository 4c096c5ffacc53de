"""Select the rows of each optimizer step.

The row indices depend only on the seed and the step. A resumed run therefore needs no sampler state, and
batches are independent of the process count.
"""

import math

import numpy as np


class GroupedBatchSampler:
    """Shuffle the rows in each epoch, keeping up to `group_size` rows with one image id adjacent."""

    def __init__(self, image_ids: np.ndarray, batch_size: int, seed: int, group_size: int = 1) -> None:
        self.image_ids, self.batch_size, self.seed, self.group_size = image_ids, batch_size, seed, group_size
        self.row_count = len(image_ids)
        self.steps_per_epoch = math.ceil(self.row_count / batch_size)
        self._epoch, self._batches = -1, np.empty(0)

    def get_indices(self, step: int) -> np.ndarray:
        epoch, batch_index = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            # The last batch wraps around to the epoch's start, so all batches have the same size.
            self._batches = np.resize(self._shuffle_rows(epoch), (self.steps_per_epoch, self.batch_size))
            self._epoch = epoch
        return self._batches[batch_index]

    def create_rng(self, *keys: int) -> np.random.Generator:
        """Return a generator that depends only on the seed and `keys`, such as a step and a row."""
        return np.random.default_rng([self.seed, len(keys), *keys])

    def _shuffle_rows(self, epoch: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, epoch])
        indices = np.lexsort((rng.random(self.row_count), self.image_ids))
        sorted_ids = self.image_ids[indices]
        offsets_in_image = np.arange(self.row_count) - np.searchsorted(sorted_ids, sorted_ids)
        group_indices = np.cumsum(offsets_in_image % self.group_size == 0) - 1
        return indices[np.argsort(rng.permutation(group_indices[-1] + 1)[group_indices], kind="stable")]
