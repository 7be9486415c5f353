"""Which samples each rank reads, in an order that depends only on the seed and the epoch."""

import math
from collections.abc import Callable, Iterator

import numpy as np


class TrainingBatches:
    """Full batches of (epoch, position, index). The last one is filled from the epoch's start."""

    def __init__(self, count: int, batch_size: int, seed: int, epoch: Callable[[], int], rank: int, ranks: int) -> None:
        self.count, self.seed, self.epoch, self.rank = count, seed, epoch, rank
        self.shape = (-(-count // (batch_size * ranks)), ranks, batch_size)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[list[tuple[int, int, int]]]:
        epoch = self.epoch()
        order = np.random.default_rng([self.seed, epoch]).permutation(self.count).tolist()
        for positions in np.arange(np.prod(self.shape)).reshape(self.shape)[:, self.rank].tolist():
            yield [(epoch, position, order[position % self.count]) for position in positions]


def limited(batches: int, limit: float | None) -> int:
    """Lightning's reading of `limit_*_batches`: a count, or a share if it is a float."""
    return batches if limit is None else min(batches, limit if isinstance(limit, int) else math.ceil(batches * limit))


def scoring_batches(count: int, batch_size: int, rank: int, ranks: int, limit: float | None = None) -> list[list[int]]:
    """This rank's share of batches that are the same for any number of ranks, filled up with empty ones."""
    batches = [list(range(start, min(start + batch_size, count))) for start in range(0, count, batch_size)]
    batches = batches[: limited(len(batches), limit)]
    return (batches + [[]] * (-len(batches) % ranks))[rank::ranks]
