"""What a reader gives for each image, before any pixel is decoded."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Record:
    """One image of a dataset. Each task's subclass adds its labels."""

    name: str  # as a list would give it: a relative path without the extension
    image: Path
    stated_split: str | None = field(default=None, kw_only=True)  # where its annotation file's name tells
    group: str = field(default="", kw_only=True)  # its sequence, or the picture that it is a copy of; "" for neither
    frame: int | None = field(default=None, kw_only=True)  # its number in its sequence
    page: int | None = field(default=None, kw_only=True)  # its place in the file, if that is a stack
    digest: str = field(default="", kw_only=True)  # `pixel_hash` of the image, once it was inspected
    original_digest: str = field(default="", kw_only=True)  # that of the picture that it was made from, if known

    @property
    def key(self) -> tuple[Path, int | None]:
        """Equal for two records only if they are read from the same place."""
        return self.image, self.page

    @property
    def files(self) -> tuple[Path, ...]:
        """The image and its label files."""
        return (self.image,)

    @property
    def digests(self) -> set[str]:
        """The pixel hashes of this picture in every form that the dataset knows, such as clear and foggy."""
        return {self.digest, self.original_digest} - {""}


@dataclass
class Division[R: Record]:
    """Records by split."""

    splits: dict[str, list[R]] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)  # how each split came about, in words
    drawn: set[str] = field(default_factory=set)

    def add(self, split: str, records: Iterable[R], origin: str) -> None:
        self.splits.setdefault(split, []).extend(records)
        self.origins.setdefault(split, origin)
