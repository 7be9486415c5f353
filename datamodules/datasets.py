"""Datasets over the records of one or more sources. Each is indexed by a whole batch's list, as its sampler gives."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset

from faintsight.core.batches import EvalBatch
from faintsight.core.images import read_image
from faintsight.datamodules.sampling import Draw
from faintsight.datamodules.source import Source
from faintsight.datamodules.transforms import Transform

# A record, with the source that can load it.
Entry = tuple[Any, Any]
_LABELLED, _UNLABELLED = 1, 2  # independent random streams of one draw


def entries(sources: Sequence[Source[Any]], split: str) -> list[Entry]:
    return [(source, record) for source in sources for record in source.splits.get(split, ())]


def sequences_of(chosen: Sequence[Entry]) -> list[list[int]]:
    """The indices of each sequence's frames, in order. An image without a frame number is a sequence of its own."""
    found = defaultdict(list)
    for index, (_, record) in enumerate(chosen):
        is_file = record.page is None and record.frame is not None
        found[(record.image.parent, record.group) if is_file else record.image].append(index)
    return [sorted(own, key=lambda index: chosen[index][1].frame or 0) for own in found.values()]


@dataclass
class EvaluationSet(Dataset[EvalBatch]):
    """Whole images at their own sizes, with their masks or boxes.

    Attributes:
        sequences: where earlier frames are used, the indices of each sequence's frames in order.
    """

    entries: Sequence[Entry]
    sequences: Sequence[Sequence[int]] | None = None

    def __post_init__(self) -> None:
        self._sequence_of = {index: number for number, own in enumerate(self.sequences or ()) for index in own}

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, ids: list[int]) -> EvalBatch:
        pairs = [source.load(record) for source, record in (self.entries[index] for index in ids)]
        frames = self.sequences and [(self._sequence_of[index], self.entries[index][1].frame or 0) for index in ids]
        return EvalBatch(ids, [image for image, _ in pairs], [truth for _, truth in pairs], frames or None)


@dataclass
class TrainingSet(Dataset[Any], ABC):
    """Augmented crops. Each has a generator of its own, so no worker count or resume changes what it draws."""

    entries: Sequence[Entry]
    unlabelled: Sequence[Path]
    transforms: Sequence[Transform]
    seed: int

    @abstractmethod
    def labelled_batch(self, drawn: Sequence[tuple[Entry, np.random.Generator]]) -> Any: ...

    @abstractmethod
    def unlabelled_batch(self, drawn: Sequence[tuple[np.ndarray, np.random.Generator]]) -> Tensor: ...

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, draws: Sequence[Draw]) -> Any:
        def generators(stream: int) -> list[np.random.Generator]:
            return [np.random.default_rng([self.seed, epoch, position, stream]) for epoch, position, _ in draws]

        chosen = (self.entries[record] for _, _, record in draws)
        batch = self.labelled_batch(list(zip(chosen, generators(_LABELLED), strict=True)))
        if not self.unlabelled:
            return batch
        drawn = [
            (read_image(self.unlabelled[int(rng.integers(len(self.unlabelled)))], allow_nan=True), rng)
            for rng in generators(_UNLABELLED)
        ]
        return batch._replace(unlabelled=self.unlabelled_batch(drawn))
