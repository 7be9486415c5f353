"""What an infrared dataset's labels provide, whether they are masks, boxes or points."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from faintsight.datamodules.cache import Expected, ImageCache
from faintsight.datamodules.infrared.stacks import compact, read_page
from faintsight.datamodules.manifest import Manifest
from faintsight.datamodules.records import Record


@dataclass(kw_only=True)
class FrameRecord(Record):
    """An infrared frame. These fields are set once it was inspected."""

    shape: tuple[int, ...] = ()  # height and width, and 3 for false colour
    dtype: str = "uint8"
    targets: np.ndarray = field(default_factory=lambda: np.zeros((0, 4), int))  # xyxy
    areas: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # of masks' targets, or of boxes
    labels_digest: str = ""


class FrameLabels[F: FrameRecord](ABC):
    """The frames of one dataset with one kind of label. `measure`, `inspect`, `arrays` and `review` serve Source's.

    Attributes:
        layout: what was found, in words.
        classes: the names that the label files use, before `data.rename`.
    """

    cache: ImageCache
    records: list[F]
    layout: str
    classes: set[str]

    def frame(self, image: Path, page: int | None) -> np.ndarray:
        """(H, W), or (H, W, 3) in false colour."""
        return self.cache.get((image, page), lambda: compact(read_page(image, page, allow_nan=True)))

    @abstractmethod
    def truth(self, record: F) -> Any:
        """What the frame is scored against: an (H, W) bool mask, or Boxes."""

    @abstractmethod
    def measure(self, records: Sequence[F], manifest: Manifest) -> list[Any]: ...

    @abstractmethod
    def inspect(self, record: F, found: Any) -> None: ...

    @abstractmethod
    def arrays(self, record: F) -> Iterator[Expected]: ...

    @abstractmethod
    def review(self, splits: Mapping[str, Sequence[F]]) -> None: ...
