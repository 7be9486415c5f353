"""One labelled colour image, as every annotation format is read."""

import math
import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from faintsight.core.batches import Boxes
from faintsight.core.errors import UserError, log
from faintsight.datamodules.naming import comparable
from faintsight.datamodules.records import Record

NOWHERE = (-2.0, -2.0, -2.0, -2.0)  # the box of a shape that is neither an area nor a point; it is counted as dropped


class Labelled(NamedTuple):
    """One object as its file gives it."""

    name: str
    box: tuple[float, ...]  # xyxy; a point has no width or height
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
    def generated_fog(self) -> bool:
        return bool(self.beta) and self.beta not in self.twins

    @property
    def digests(self) -> set[str]:
        return {self.digest, self.twin_digest, self.original_digest} - {""}


class Annotations(NamedTuple):
    layout: str
    records: list[BoxRecord]
    classes: dict[str, int] | None  # names and ids, where the format declares them
    passed_over: Sequence[tuple[Sequence[Path], str]] = ()  # label files, and why
    parents: Collection[str] = ()  # declared classes that only head others, and that no box has


def merged_ids(numberings: Iterable[Mapping[int, str]]) -> dict[str, int]:
    """The ids of several files' classes by name; numbered anew where the files disagree."""
    ids = {name: number for names in numberings for number, name in names.items()}
    return ids if len(set(ids.values())) == len(ids) else {name: number for number, name in enumerate(sorted(ids), 1)}


def enclosing(points: Sequence[float]) -> tuple[float, ...]:
    """The xyxy box around the points x, y, x, y, ..."""
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def turned(box: tuple[float, ...], degrees: float, is_ellipse: bool = False) -> tuple[float, ...]:
    """The xyxy box around one, or around the ellipse in it, that is turned about its centre."""
    if not degrees:
        return box
    x, y, across, down = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2, (box[2] - box[0]) / 2, (box[3] - box[1]) / 2
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    reach = math.hypot if is_ellipse else operator.add
    across, down = reach(across * cos, down * sin), reach(across * sin, down * cos)
    return x - across, y - down, x + across, y + down


def stated_boxes(
    record: BoxRecord, width: int, height: int, renamed: Callable[[str], str | None]
) -> tuple[list[Labelled], np.ndarray]:
    """The objects that `renamed` keeps, and their (N, 4) boxes in the pixels of an image of this size."""
    if record.annotation is None:
        raise UserError(
            f"{record.image} has no label file. Add one (without objects if it shows none), or remove the image."
        )
    if record.size not in (None, (width, height)):
        raise UserError(
            f"{record.annotation} was made for {'x'.join(map(str, record.size or ()))} pixels, but {record.image} "
            f"is {width}x{height} when upright. Export the labels and the image at one size and rotation."
        )
    objects = [own._replace(name=new) for own in record.objects if (new := renamed(own.name))]
    boxes = np.array([labelled.box for labelled in objects], float).reshape(-1, 4)
    return objects, boxes * ([width, height] * 2) if record.relative else boxes


def warn_of_mended_boxes(records: Iterable[BoxRecord]) -> None:
    if mended := [record for record in records if record.clipped or record.dropped]:
        clipped, dropped = sum(record.clipped for record in mended), sum(record.dropped for record in mended)
        log.warning(
            "Boxes clipped to the frame: %d. Dropped for having no area in it: %d. The first is of %s.",
            *(clipped, dropped, mended[0].image),
        )


def clean_boxes(boxes: np.ndarray, width: int, height: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(N, 4) boxes clipped to the frame, which of them still have an area, and which of those changed."""
    boxes = boxes.round(2)
    positive = np.maximum(boxes, 0)
    clipped = np.minimum(positive, (width, height, width, height))
    kept = np.isfinite(boxes).all(1) & (clipped[:, 2:] > clipped[:, :2]).all(1)
    return clipped, kept, kept & (clipped != boxes).any(1)


def to_boxes(objects: list[Labelled], boxes: np.ndarray, labels: dict[str, int]) -> Boxes:
    """The objects as arrays, at these (N, 4) places. `labels` is keyed by `comparable` names."""
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    return Boxes(
        boxes,
        np.array([labels[comparable(labelled.name)] for labelled in objects], np.int64),
        np.array([labelled.ignored for labelled in objects], bool),
        np.array([labelled.area or area for labelled, area in zip(objects, areas.tolist(), strict=True)], float),
    )
