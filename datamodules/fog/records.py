"""One labelled colour image, as every annotation format is read."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from faintsight.core.batches import Boxes
from faintsight.datamodules.records import Record
from faintsight.datamodules.splits import comparable


class Labelled(NamedTuple):
    """One object as its file gives it."""

    name: str
    box: tuple[float, ...]  # xyxy
    ignored: bool = False
    area: float | None = None  # None: the box's


def no_boxes() -> Boxes:
    return Boxes(np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(0, bool), np.zeros(0))


@dataclass
class BoxRecord(Record):
    """A colour image and its objects."""

    annotation: Path | None  # None: the image has no label file
    objects: list[Labelled] = field(default_factory=list)
    size: tuple[int, ...] | None = None  # width and height, as the annotation states them
    relative: bool = False  # boxes are fractions of the image's sides
    image_id: int | None = None  # of COCO files
    twins: dict[float, Path] = field(default_factory=dict)  # foggy files by density
    beta: float = 0.0
    # Set once the image was read:
    truth: Boxes = field(default_factory=no_boxes)
    twin_digest: str = ""
    clipped: int = 0
    dropped: int = 0

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.image, *filter(None, [self.annotation]), *self.twins.values())

    @property
    def digests(self) -> set[str]:
        return {self.digest, self.twin_digest} - {""}


class Annotations(NamedTuple):
    layout: str
    records: list[BoxRecord]
    classes: dict[str, int] | None  # names and ids, where the format declares them


def clean_boxes(boxes: np.ndarray, width: int, height: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(N, 4) boxes clipped to the frame, which of them still have an area, and which of those changed."""
    boxes = boxes.round(2)
    clipped = boxes.clip(0, [width, height] * 2)
    kept = np.isfinite(boxes).all(1) & (clipped[:, 2:] > clipped[:, :2]).all(1)
    return clipped, kept, kept & (clipped != boxes).any(1)


def to_boxes(objects: list[Labelled], boxes: np.ndarray, labels: dict[str, int]) -> Boxes:
    """The objects as arrays, at these (N, 4) places. `labels` is keyed by `comparable` names."""
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    return Boxes(
        boxes,
        np.array([labels[comparable(labelled.name)] for labelled in objects], np.int64),
        np.array([labelled.ignored for labelled in objects], bool),
        np.array([labelled.area or area for labelled, area in zip(objects, areas, strict=True)], float),
    )
