"""Which samples each rank reads, in an order that depends only on the seed and the epoch.

Both samplers are DistributedSamplers, so that Lightning does not share them out between ranks a second time.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import DistributedSampler


class Draw(NamedTuple):
    """One training sample. Its augmentation is seeded by the epoch and its position in the epoch."""

    epoch: int
    position: int
    record: int


class TrainingBatches(DistributedSampler[Any]):
    """Full batches of draws. The last one is filled from the epoch's start.

    Args:
        progress: gives the epoch, and how many of its batches a resumed run has behind it.
    """

    def __init__(
        self, count: int, batch_size: int, seed: int, progress: Callable[[], tuple[int, int]], rank: int, ranks: int
    ) -> None:
        self.count, self.seed, self.progress, self.rank = count, seed, progress, rank
        self.shape = (math.ceil(count / (batch_size * ranks)), ranks, batch_size)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[list[Draw]]:
        epoch, done = self.progress()
        order = np.random.default_rng([self.seed, epoch]).permutation(self.count).tolist()
        for positions in np.arange(np.prod(self.shape)).reshape(self.shape)[done:, self.rank].tolist():
            yield [Draw(epoch, position, order[position % self.count]) for position in positions]


def limited(batches: int, limit: float | None) -> int:
    """How many batches `limit_*_batches` leaves: it is a count, or a share if it is a float."""
    return batches if limit is None else min(batches, limit if isinstance(limit, int) else math.ceil(batches * limit))


class EvaluationBatches(DistributedSampler[Any]):
    """This rank's share of batches that are the same for any number of ranks, filled up with empty ones."""

    def __init__(self, count: int, batch_size: int, rank: int, ranks: int, limit: float | None = None) -> None:
        batches = [list(range(start, min(start + batch_size, count))) for start in range(0, count, batch_size)]
        batches = batches[: limited(len(batches), limit)]
        self.batches = (batches + [[]] * (-len(batches) % ranks))[rank::ranks]

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[list[int]]:
        return iter(self.batches)
