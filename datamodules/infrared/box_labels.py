"""Infrared frames that are labelled with boxes or points."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from faintsight.core.batches import Boxes
from faintsight.core.errors import UserError
from faintsight.core.frames import VIDEO_SUFFIXES, read_frames
from faintsight.core.images import pixel_hash, to_grey
from faintsight.datamodules.cache import Expected, ImageCache
from faintsight.datamodules.fog.formats import find_annotations
from faintsight.datamodules.fog.records import BoxRecord, clean_boxes, stated_boxes, warn_of_mended_boxes
from faintsight.datamodules.infrared.labels import FrameLabels, FrameRecord
from faintsight.datamodules.infrared.mot import read_mot
from faintsight.datamodules.infrared.stacks import compact, read_page, sequences_among
from faintsight.datamodules.inventory import Inventory
from faintsight.datamodules.manifest import Manifest
from faintsight.datamodules.source import ClassSettings


@dataclass
class BoxFrame(FrameRecord, BoxRecord):
    """An infrared frame and its boxes. A point is a box of one pixel."""


def _described(frames: Iterable[np.ndarray]) -> list[list[Any]]:
    return [[pixel_hash(to_grey(frame)), frame.shape, frame.dtype.name] for frame in frames]


def _measure_sequences(paths: Sequence[Path], manifest: Manifest) -> list[Any]:
    """The pixel hash, shape and type of each frame of each file. Only one frame of a file is held at a time."""
    return manifest.read(
        "frames of sequences",
        [(path,) for path in paths],
        lambda path: _described(compact(frame.pixels) for frame in read_frames(path, allow_nan=True)),
    )


class BoxLabels(FrameLabels[BoxFrame]):
    """Every class that `data.rename` keeps is a target.

    Args:
        chosen: a format; None for MOTChallenge if that is there, or else the one that detection would choose.
    """

    def __init__(
        self,
        inventory: Inventory,
        chosen: str | None,
        settings: ClassSettings,
        cache: ImageCache,
        manifest: Manifest,
        faults: list[str],
    ) -> None:
        def lengths(paths: Sequence[Path]) -> list[int]:
            """An unreadable file has none, and `measure` names its fault."""
            return [0 if isinstance(own, UserError) else len(own) for own in _measure_sequences(paths, manifest)]

        self.root, self.settings, self.cache = inventory.root, settings, cache
        found = None
        if chosen in (None, "mot"):
            found = read_mot(inventory, sequences_among(inventory.files, manifest), lengths, faults)
        if found is None and chosen != "mot":
            found = find_annotations(inventory, chosen, faults)
        self.records = [BoxFrame(**vars(record)) for record in found.records] if found else []
        self.layout = f"frames and boxes or points, as {found.layout}" if found else ""
        self.classes = {own.name for record in self.records for own in record.objects}
        self.classes.update((found and found.classes) or ())
        inventory.leave_out(inventory.having(VIDEO_SUFFIXES), "are videos without a MOTChallenge file of their name")

    def frame(self, image: Path, page: int | None) -> np.ndarray:
        """The frames of a video or stack lie unpacked on disk, so they take no room in the cache."""
        return super().frame(image, page) if page is None else compact(read_page(image, page, allow_nan=True))

    def truth(self, record: BoxFrame) -> Boxes:
        return record.truth

    def arrays(self, record: BoxFrame) -> Iterator[Expected]:
        if record.page is None:
            yield record.key, record.shape, record.dtype

    def measure(self, records: Sequence[BoxFrame], manifest: Manifest) -> list[Any]:
        images = [record.image for record in records if record.page is None]
        sequences = list(dict.fromkeys(record.image for record in records if record.page is not None))
        found = manifest.read("frames", [(path,) for path in images], lambda path: _described([self.frame(path, None)]))
        by_file = dict(zip(images + sequences, found + _measure_sequences(sequences, manifest), strict=True))
        return [by_file[record.image] for record in records]

    def inspect(self, record: BoxFrame, found: Any) -> None:
        record.digest, shape, record.dtype = found[record.page or 0]
        height, width = shape[:2]
        objects, stated = stated_boxes(record, width, height, self.settings.renamed)
        stated += np.tile(stated[:, :2] == stated[:, 2:], 2) * [-0.5, -0.5, 0.5, 0.5]  # A point has no width.
        boxes, kept, clipped = clean_boxes(stated, width, height)
        boxes, ignored = boxes[kept], np.array([labelled.ignored for labelled in objects], bool)[kept]
        record.truth = Boxes(boxes, np.zeros(len(boxes), np.int64), ignored, (boxes[:, 2:] - boxes[:, :2]).prod(1))
        record.shape, record.clipped, record.dropped = tuple(shape), int(clipped.sum()), int((~kept).sum())
        record.targets = np.hstack([np.floor(boxes[~ignored, :2]), np.ceil(boxes[~ignored, 2:])]).astype(np.int64)
        record.areas = record.truth.areas[~ignored]
        record.labels_digest = hashlib.sha256(boxes.tobytes() + ignored.tobytes()).hexdigest()[:12]

    def review(self, splits: Mapping[str, Sequence[BoxFrame]]) -> None:
        warn_of_mended_boxes(record for records in splits.values() for record in records)
        if "train" in splits and not any(len(frame.targets) for frame in splits["train"]):
            raise UserError(f"No training frame in {self.root} has a box or point. Label the targets.")
