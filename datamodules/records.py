"""What a reader gives for each image, before any pixel is decoded."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar


@dataclass
class Record:
    """One image of a dataset. Each task's subclass adds its labels."""

    name: str  # as a list would give it: a relative path without the extension
    image: Path
    stated_split: str | None = field(default=None, kw_only=True)  # where its annotation file's name tells
    group: str = field(default="", kw_only=True)  # its sequence, or the picture that it is a copy of; "" for neither
    frame: int | None = field(default=None, kw_only=True)  # its number in its sequence
    digest: str = field(default="", kw_only=True)  # `pixel_hash` of the image, once it was inspected

    @property
    def files(self) -> tuple[Path, ...]:
        """The image and its label files."""
        return (self.image,)

    @property
    def digests(self) -> set[str]:
        """The pixel hashes of this picture in every form that the dataset knows, such as clear and foggy."""
        return {self.digest}


R = TypeVar("R", bound=Record)
