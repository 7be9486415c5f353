"""What the DataModules of both tasks share: reading and checking splits, and their loaders."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, ClassVar, Generic

import numpy as np
import pytorch_lightning as pl
import torch
from pydantic import NonNegativeInt, PositiveInt
from torch.utils.data import DataLoader, Dataset

from faintsight.core.batches import EvalBatch
from faintsight.core.errors import DataFaults, UserError, log, some
from faintsight.core.host import usable_cores
from faintsight.datamodules.cache import ImageCache
from faintsight.datamodules.sampling import TrainingBatches, scoring_batches
from faintsight.datamodules.splits import SPLITS, S, SplitSettings, divide

SCORING_BATCH = 8


class DataSettings(SplitSettings):
    name: str
    batch_size: PositiveInt
    workers: NonNegativeInt | None = None  # None: several beside a GPU, none on a CPU
    cache_mb: NonNegativeInt = 4096
    drop_repeats: bool = False  # leave out training images whose pixels a scored image has too


class _Batches(Dataset[Any]):
    """Makes a whole batch from its list of keys."""

    def __init__(self, make: Callable[[Any], Any]) -> None:
        self.make = make

    def __getitem__(self, keys: Any) -> Any:
        return self.make(keys)


def _unchanged(batch: Any) -> Any:
    return batch


class SplitData(pl.LightningDataModule, ABC, Generic[S]):
    """A dataset on disk. `read` checks every file that will be used before anything is trained."""

    where_to_get: ClassVar[str] = "Give the dataset's folder as data.root=DIR."
    known_damaged: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, settings: DataSettings, seed: int = 0) -> None:
        super().__init__()
        self.settings, self.seed = settings, seed
        self.cache = ImageCache(settings.cache_mb)
        self.splits: dict[str, list[S]] = {}
        self.origins: dict[str, str] = {}
        self.drawn: set[str] = set()
        self.layout = ""
        self.shared = 0  # pictures that were found in two splits
        self.classes: list[str] = []
        self.class_ids: list[int] = []

    @abstractmethod
    def discover(self, faults: list[str]) -> list[S]:
        """Find the samples without decoding images."""

    @abstractmethod
    def inspect(self, sample: S) -> None:
        """Decode and check one sample, and set its digest."""

    @abstractmethod
    def review(self) -> None:
        """Check the splits as a whole, and say what was mended while reading."""

    @abstractmethod
    def labels_digest(self, sample: S) -> bytes: ...

    @abstractmethod
    def training_batch(self, draws: Sequence[tuple[S, np.random.Generator]]) -> Any: ...

    @abstractmethod
    def scoring_pair(self, sample: S) -> tuple[np.ndarray, Any]:
        """The image as it is scored, and its truth."""

    def select(self, samples: list[S]) -> list[S]:
        """What a split's images stand for, if that is not one sample each."""
        return samples

    def restyled(self, other: "SplitData[S]") -> "SplitData[S]":
        """Give `other`, an unread DataModule of the same files, what was read here."""
        other.cache, other.classes, other.class_ids = self.cache, self.classes, self.class_ids
        other.splits = self.splits
        return other

    def digests(self, split: str) -> set[str]:
        return {sample.digest for sample in self.splits[split]}

    def obtain(self) -> None:
        """Put the dataset at its root, for datasets that can be downloaded or generated."""

    def read(self, wanted: Sequence[str] = SPLITS) -> None:
        root = self.settings.root
        if not root.exists() or (root.is_dir() and not any(root.iterdir())):
            self.obtain()
        if not root.is_dir() or not any(root.iterdir()):
            raise UserError(f"There is no dataset at {root}.\n{self.where_to_get}")
        faults: list[str] = []
        division = divide(self.discover(faults), self.settings, faults)
        self.splits, self.origins = {split: self.select(division.splits[split]) for split in wanted}, division.origins
        self.drawn = division.drawn
        self._inspect_all(faults)
        self._separate(faults)
        if faults:
            raise DataFaults(faults)
        for split in ("train", "test"):
            if split in wanted and not self.splits[split]:
                raise UserError(f"The {split} split of {root} is empty. Add images, or give data.{split}_list=FILE.")
        self.review()
        self.cache.close()

    def _inspect_all(self, faults: list[str]) -> None:
        def fault_of(sample: S) -> str | None:
            try:
                self.inspect(sample)
            except UserError as error:
                return str(error)
            return None

        skipped = []
        with ThreadPoolExecutor(min(usable_cores(), 16)) as pool:
            for split, samples in self.splits.items():
                found = list(zip(samples, pool.map(fault_of, samples), strict=True))
                self.splits[split] = [sample for sample, fault in found if not fault]
                skipped += [sample.name for sample, fault in found if fault and sample.name in self.known_damaged]
                faults += [fault for sample, fault in found if fault and sample.name not in self.known_damaged]
        if skipped:
            log.warning("Skipped %d pairs that are damaged in the published dataset: %s.", len(skipped), some(skipped))

    def _separate(self, faults: list[str]) -> None:
        """Keep any picture, whatever its name, from being in two splits."""
        seen: dict[str, tuple[str, S]] = {}
        dropped = []
        for split in (split for split in reversed(SPLITS) if split in self.splits):
            kept = []
            for sample in self.splits[split]:
                other_split, other = seen.setdefault(sample.digest, (split, sample))
                self.shared += other_split != split
                if other_split == split or other.image == sample.image:
                    kept.append(sample)
                elif self.settings.drop_repeats or other_split in self.drawn:
                    dropped.append(sample.name)
                else:
                    faults.append(
                        f"{sample.image} ({split}) and {other.image} ({other_split}) are the same picture in both "
                        "splits. "
                        f"Remove one, or set data.drop_repeats=true to leave it out of {split}."
                    )
            self.splits[split] = kept
        if dropped:
            log.warning("Left out %d images that repeat a validation or test image: %s.", len(dropped), some(dropped))

    def fingerprint(self, split: str) -> str:
        """Equal for two splits only if they hold the same pictures with the same labels."""
        parts = sorted(sample.digest.encode() + self.labels_digest(sample) for sample in self.splits[split])
        return hashlib.sha256(b"".join([str(self.classes).encode(), *parts])).hexdigest()[:12]

    def train_dataloader(self) -> DataLoader[Any]:
        trainer = self.trainer
        assert trainer is not None
        batches = TrainingBatches(
            len(self.splits["train"]),
            self.settings.batch_size,
            self.seed,
            lambda: trainer.current_epoch,
            trainer.global_rank,
            trainer.world_size,
        )
        return self._loader(self.drawn_batch, batches, training=True)

    def val_dataloader(self) -> DataLoader[Any]:
        return self.scoring_loader("val")

    def test_dataloader(self) -> DataLoader[Any]:
        return self.scoring_loader("test")

    def scoring_loader(self, split: str, limit: float | None = None) -> DataLoader[Any]:
        distributed = torch.distributed.is_initialized()
        rank, ranks = (torch.distributed.get_rank(), torch.distributed.get_world_size()) if distributed else (0, 1)
        batches = scoring_batches(len(self.splits[split]), SCORING_BATCH, rank, ranks, limit)
        return self._loader(partial(self.scoring_batch, split), batches, training=False)

    def drawn_batch(self, keys: Sequence[tuple[int, int, int]]) -> Any:
        """Each sample gets a generator of its own, so no worker count or resume changes what it draws."""
        samples = self.splits["train"]
        return self.training_batch(
            [
                (samples[index], np.random.default_rng([self.seed, epoch, position, 1]))
                for epoch, position, index in keys
            ]
        )

    def scoring_batch(self, split: str, ids: list[int]) -> EvalBatch:
        pairs = [self.scoring_pair(self.splits[split][index]) for index in ids]
        return EvalBatch(ids, [image for image, _ in pairs], [truth for _, truth in pairs])

    def _loader(self, make: Callable[[Any], Any], keys: Any, training: bool) -> DataLoader[Any]:
        on_gpu = self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"
        workers = self.settings.workers
        if workers is None:
            workers = min(12, usable_cores() // max(torch.cuda.device_count(), 1)) if on_gpu else 0
        return DataLoader(
            _Batches(make),
            sampler=keys,
            batch_size=None,
            collate_fn=_unchanged,
            num_workers=workers,
            multiprocessing_context="fork" if workers else None,  # Forked workers share the cache.
            persistent_workers=training and workers > 0,
            pin_memory=training and on_gpu,
            generator=torch.Generator(),  # Or each epoch would draw from the global one.
        )
