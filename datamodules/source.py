"""One dataset on disk: its records, read, checked and divided into splits."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, NonNegativeInt

from faintsight.core.errors import DataFaults, UserError
from faintsight.core.files import fitting_in_memory
from faintsight.core.host import collecting_garbage
from faintsight.core.settings import Settings
from faintsight.datamodules.cache import Expected, ImageCache
from faintsight.datamodules.groups import assign_groups, match_groups
from faintsight.datamodules.inventory import Inventory
from faintsight.datamodules.manifest import Manifest
from faintsight.datamodules.naming import SPLITS, comparable
from faintsight.datamodules.records import Record
from faintsight.datamodules.splits import SplitSettings, divide, restore


class ClassSettings(Settings):
    # New names of classes; None drops one. Classes that no file names have numbers.
    rename: dict[Annotated[str, BeforeValidator(str)], str | None] | None = None

    def renamed(self, name: str) -> str | None:
        """What `rename` makes of a class's name, in any letter case."""
        if not self.rename:
            return name
        return next((new for old, new in self.rename.items() if comparable(old) == comparable(name)), name)


class SourceSettings(SplitSettings, ClassSettings):
    name: str
    cache_mb: NonNegativeInt = 4096
    drop_repeats: bool = False  # leave out training images whose pixels a scored image has too


class Source[R: Record](ABC):
    """A dataset on disk. `read` checks every file that will be used before anything is trained."""

    where_to_get: ClassVar[str] = "Give the dataset's folder as data.root=DIR."
    known_damaged: ClassVar[frozenset[str]] = frozenset()
    has_groups: ClassVar[bool] = True  # Benchmarks are drawn image by image, as their published figures were.
    inventory: Inventory

    def __init__(self, settings: SourceSettings) -> None:
        self.settings = settings
        self.cache = ImageCache(settings.cache_mb)
        self.splits: dict[str, list[R]] = {}
        self.origins: dict[str, str] = {}
        self.drawn: set[str] = set()
        self.layout = ""
        self.shared = 0  # pictures that were found in two splits
        self.classes: list[str] = []
        self.class_ids: list[int] = []
        self.stated_classes: set[str] = set()  # before `rename`
        self._unread: set[Path] = set()  # the files of the splits that were not asked for

    @property
    def has_masks(self) -> bool:
        return False

    @abstractmethod
    def discover(self, manifest: Manifest, faults: list[str]) -> list[R]:
        """Find the records in `inventory`, without decoding images."""

    @abstractmethod
    def measure(self, records: Sequence[R], manifest: Manifest) -> list[Any]:
        """For each record, what decoding its files finds, or a UserError. The manifest keeps it for the next start."""

    @abstractmethod
    def inspect(self, record: R, found: Any) -> None:
        """Check a record against what `measure` found, and give it its digest and its truth."""

    @abstractmethod
    def arrays(self, record: R) -> Iterator[Expected]:
        """What `load` will ask the image cache for."""

    @abstractmethod
    def review(self) -> None:
        """Check the splits as a whole, and say what was mended while reading."""

    @abstractmethod
    def labels_digest(self, record: R) -> bytes: ...

    @abstractmethod
    def load(self, record: R) -> tuple[np.ndarray, Any]:
        """The image as it is scored, and its truth."""

    def select(self, records: list[R]) -> list[R]:
        """What a split's images stand for, if that is not one record each."""
        return records

    def before_fork(self, record: R) -> None:
        """Do now what each loader worker would otherwise repeat when it loads this record."""

    def digests(self, split: str) -> set[str]:
        return {digest for record in self.splits[split] for digest in record.digests}

    def obtain(self) -> None:
        """Put the dataset at its root, for datasets that can be downloaded or generated."""

    @collecting_garbage(False)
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
        self.inventory = Inventory(root)
        with fitting_in_memory(root), Manifest.cached(root) as manifest:
            records = self.discover(manifest, faults)
            if recorded:
                division = restore(records, {split: recorded.get(split, ()) for split in wanted}, root, faults)
                self.inventory.consulted.update(self.inventory.having({".txt"}))  # Its lists are replaced.
            else:
                self._group(records)
                division = divide(records, self.settings, self.inventory, faults)
            placed = {record.key: split for split, part in division.splits.items() for record in part}
            for record in records:
                split = placed.get(record.key)
                if split not in wanted and (split or (recorded and len(wanted) < len(SPLITS))):
                    self._unread.update(record.files)
                elif split is None:
                    self.inventory.leave_out(record.files, "are in no split's list or folder")
            self.splits = {split: self.select(division.splits[split]) for split in wanted}
            self.origins, self.drawn = division.origins, division.drawn
            self._inspect_all(manifest, faults)
        self._separate(faults)
        if faults:
            raise DataFaults(faults)
        for split in ("train", "test"):
            if split in wanted and not self.splits[split]:
                raise UserError(f"The {split} split of {root} is empty. Add images, or give data.{split}_list=FILE.")
        self.review()
        self.cache.share(array for part in self.splits.values() for record in part for array in self.arrays(record))

    def _group(self, records: Sequence[R]) -> None:
        if self.settings.groups:
            match_groups(records, self.settings.groups)
        elif self.settings.groups is None and self.has_groups:
            assign_groups(records)
        else:
            for record in records:
                record.group = ""

    def drop(self, split: str, unwanted: Callable[[R], bool], reason: str) -> None:
        """Take records out of a split, for a reason as Inventory words them."""
        kept = []
        for record in self.splits[split]:
            if unwanted(record):
                self.inventory.leave_out(record.files, reason)
            else:
                kept.append(record)
        self.splits[split] = kept

    def left_out(self) -> dict[str, list[Path]]:
        """By reason, the image and label files below the root that no split uses."""
        used = {path for records in self.splits.values() for record in records for path in record.files}
        return self.inventory.left_out(used | self._unread)

    def _inspect_all(self, manifest: Manifest, faults: list[str]) -> None:
        placed = [(split, record) for split, records in self.splits.items() for record in records]
        self.splits = {split: [] for split in self.splits}
        for (split, record), found in zip(placed, self.measure([own for _, own in placed], manifest), strict=True):
            try:
                if isinstance(found, UserError):
                    raise found
                self.inspect(record, found)
                self.splits[split].append(record)
            except UserError as error:
                if record.name in self.known_damaged:
                    self.inventory.leave_out(record.files, "are damaged in the published dataset")
                else:
                    self.inventory.leave_out(record.files, "have a fault")
                    faults.append(str(error))

    def _separate(self, faults: list[str]) -> None:
        """Keep any picture, whatever its name, from being in two splits."""
        seen: dict[str, tuple[str, R]] = {}
        for split in (split for split in reversed(SPLITS) if split in self.splits):
            kept = []
            for record in self.splits[split]:
                other_split, other = seen.setdefault(record.original_digest or record.digest, (split, record))
                self.shared += other_split != split
                if other_split == split or other.key == record.key:
                    kept.append(record)
                elif self.settings.drop_repeats or other_split in self.drawn:
                    self.inventory.leave_out(record.files, "repeat a validation or test image")
                else:
                    self.inventory.leave_out(record.files, "have a fault")
                    faults.append(
                        f"{record.image} ({split}) and {other.image} ({other_split}) are the same picture in both "
                        "splits. "
                        f"Remove one, or set data.drop_repeats=true to leave it out of {split}."
                    )
            self.splits[split] = kept

    def fingerprint(self, split: str) -> str:
        """Equal for two splits only if they hold the same pictures with the same labels."""
        parts = sorted(record.digest.encode() + self.labels_digest(record) for record in self.splits[split])
        return hashlib.sha256(b"".join([str(self.classes).encode(), *parts])).hexdigest()[:12]
