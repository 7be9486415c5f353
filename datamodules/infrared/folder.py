"""Infrared frames with masks, boxes or points, in any of the usual layouts."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from faintsight.core.batches import Boxes
from faintsight.core.errors import UserError
from faintsight.core.images import pixel_hash, read_image, to_grey
from faintsight.datamodules.cache import Expected
from faintsight.datamodules.infrared.box_labels import BoxLabels
from faintsight.datamodules.infrared.labels import FrameLabels, FrameRecord
from faintsight.datamodules.infrared.layout import find_frames
from faintsight.datamodules.infrared.mask_files import TruthSettings, are_boxes_or_points
from faintsight.datamodules.infrared.mask_labels import MaskLabels
from faintsight.datamodules.infrared.stacks import count_pages
from faintsight.datamodules.manifest import Manifest
from faintsight.datamodules.source import Source, SourceSettings


class InfraredSettings(SourceSettings, TruthSettings):
    """The `data` keys that a folder of infrared frames reads."""

    format: Literal["masks", "mot", "coco", "voc", "yolo", "cvat", "labelme"] | None = None


def frame_digest(path: Path) -> str:
    """The hash of the luminance, also for a frame that is kept in colour."""
    return pixel_hash(to_grey(read_image(path, allow_nan=True)))


class InfraredSource(Source[FrameRecord]):
    settings: InfraredSettings
    labels: FrameLabels[Any]

    @property
    def has_masks(self) -> bool:
        return isinstance(self.labels, MaskLabels)

    def discover(self, manifest: Manifest, faults: list[str]) -> list[FrameRecord]:
        self.labels = self._find_labels(manifest, faults)
        self.layout, self.stated_classes = self.labels.layout, self.labels.classes
        return self.labels.records

    def _find_labels(self, manifest: Manifest, faults: list[str]) -> FrameLabels[Any]:
        """Masks where there are any, unless `data.format` says otherwise."""
        settings, chosen, mask_faults = self.settings, self.settings.format, list[str]()
        if chosen in (None, "masks") and (frames := find_frames(self.inventory, mask_faults)):
            if chosen or not are_boxes_or_points([frame.mask for frame in frames if frame.mask], manifest):
                faults += mask_faults
                return MaskLabels(frames, settings.root, settings, self.cache, manifest)
            chosen = "labelme"
        if chosen != "masks":
            boxes = BoxLabels(self.inventory, chosen, settings, self.cache, manifest, faults)
            if boxes.records:
                return boxes
        raise UserError(
            f"{settings.root} holds no image with a mask, boxes or points{f' as data.format={chosen}' * bool(chosen)}. "
            "Put frames in images/ and masks of the same names in masks/, or set data.root to the folder with the "
            "frames and their MOTChallenge, YOLO, Pascal VOC, COCO or LabelMe files."
        )

    def load(self, record: FrameRecord) -> tuple[np.ndarray, np.ndarray | Boxes]:
        """The frame, (H, W) or in false colour (H, W, 3), and its (H, W) bool mask or its boxes."""
        return self.labels.frame(record.image, record.page), self.labels.truth(record)

    def before_fork(self, record: FrameRecord) -> None:
        if record.page is not None:
            count_pages(record.image)  # Unpacks it once for all workers.

    def arrays(self, record: FrameRecord) -> Iterator[Expected]:
        return self.labels.arrays(record)

    def measure(self, records: Sequence[FrameRecord], manifest: Manifest) -> list[Any]:
        return self.labels.measure(records, manifest)

    def inspect(self, record: FrameRecord, found: Any) -> None:
        self.labels.inspect(record, found)

    def review(self) -> None:
        self.labels.review(self.splits)

    def labels_digest(self, record: FrameRecord) -> bytes:
        return record.labels_digest.encode()
