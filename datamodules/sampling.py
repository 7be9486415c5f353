"""Which samples each rank reads, in an order that depends only on the seed and the epoch.

Both samplers are DistributedSamplers, so that Lightning does not share them out between ranks a second time.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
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
    """This rank's share of batches that are the same for any number of ranks, filled up with empty ones.

    Args:
        sequences: indices that one rank must read in order.
    """

    def __init__(
        self,
        count: int,
        batch_size: int,
        rank: int,
        ranks: int,
        limit: float | None = None,
        sequences: Sequence[Sequence[int]] | None = None,
    ) -> None:
        def cut(indices: Sequence[int]) -> list[Sequence[int]]:
            return [indices[start : start + batch_size] for start in range(0, len(indices), batch_size)]

        parts = cut(range(count)) if sequences is None else sequences
        batches = [(number % ranks, list(batch)) for number, part in enumerate(parts) for batch in cut(part)]
        batches = batches[: limited(len(batches), limit)]
        longest = max(Counter(owner for owner, _ in batches).values(), default=0)
        self.batches = [batch for owner, batch in batches if owner == rank]
        self.batches += [[]] * (longest - len(self.batches))

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[list[int]]:
        return iter(self.batches)
