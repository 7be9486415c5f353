"""One dataset on disk: its records, read, checked and divided into splits."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, Generic

import numpy as np
from pydantic import NonNegativeInt

from faintsight.core.errors import DataFaults, UserError, log, some
from faintsight.core.host import usable_cores
from faintsight.datamodules.cache import ImageCache
from faintsight.datamodules.splits import SPLITS, S, SplitSettings, divide, restore


class SourceSettings(SplitSettings):
    name: str
    cache_mb: NonNegativeInt = 4096
    drop_repeats: bool = False  # leave out training images whose pixels a scored image has too


class Source(ABC, Generic[S]):
    """A dataset on disk. `read` checks every file that will be used before anything is trained."""

    where_to_get: ClassVar[str] = "Give the dataset's folder as data.root=DIR."
    known_damaged: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, settings: SourceSettings) -> None:
        self.settings = settings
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
    def load(self, sample: S) -> tuple[np.ndarray, Any]:
        """The image as it is scored, and its truth."""

    def select(self, samples: list[S]) -> list[S]:
        """What a split's images stand for, if that is not one sample each."""
        return samples

    def digests(self, split: str) -> set[str]:
        return {sample.digest for sample in self.splits[split]}

    def obtain(self) -> None:
        """Put the dataset at its root, for datasets that can be downloaded or generated."""

    def read(self, wanted: Sequence[str] = SPLITS, recorded: Mapping[str, Sequence[str]] | None = None) -> None:
        """Fill `splits` with the wanted ones.

        Args:
            recorded: the names in each split of an earlier run. They replace lists, folders and draws.
        """
        root = self.settings.root
        if not root.exists() or (root.is_dir() and not any(root.iterdir())):
            self.obtain()
        if not root.is_dir() or not any(root.iterdir()):
            raise UserError(f"There is no dataset at {root}.\n{self.where_to_get}")
        faults: list[str] = []
        records = self.discover(faults)
        if recorded:
            division = restore(records, {split: recorded.get(split, ()) for split in wanted}, root, faults)
        else:
            division = divide(records, self.settings, faults)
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
