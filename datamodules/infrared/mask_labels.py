"""Infrared frames that are labelled with masks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from faintsight.core.errors import UserError, log, some
from faintsight.core.images import pixel_hash, to_grey
from faintsight.datamodules.cache import Expected, ImageCache
from faintsight.datamodules.infrared.labels import FrameLabels
from faintsight.datamodules.infrared.layout import MaskRecord
from faintsight.datamodules.infrared.mask_files import MaskFiles, TruthSettings, pages_of
from faintsight.datamodules.infrared.masks import resized
from faintsight.datamodules.infrared.stacks import count_pages, page_fields, sequences_among
from faintsight.datamodules.manifest import Manifest
from faintsight.models.infrared.blobs import mask_blobs


def _with_pages(frames: list[MaskRecord], manifest: Manifest) -> Iterator[MaskRecord]:
    """A stack or video becomes one record for each frame, and is one sequence."""
    sequences = sequences_among([frame.image for frame in frames if frame.mask], manifest)
    for frame in frames:
        if frame.mask is None or frame.image not in sequences:
            yield frame
            continue
        pages_of(frame.mask)  # Unpacked before loader workers are forked, as the frames are.
        for page in range(count_pages(frame.image)):
            yield replace(frame, **page_fields(frame.name, page))


class MaskLabels(FrameLabels[MaskRecord]):
    def __init__(
        self, frames: list[MaskRecord], root: Path, settings: TruthSettings, cache: ImageCache, manifest: Manifest
    ) -> None:
        self.root, self.settings, self.cache = root, settings, cache
        self.masks = MaskFiles((frame.mask for frame in frames if frame.mask), settings, manifest)
        self.classes, self.resized = self.masks.labels, set[Path]()
        image, mask = next((frame.image, frame.mask) for frame in frames if frame.mask)
        self.layout = f"frames and masks, such as {image.relative_to(root)} and {mask.relative_to(root)}"
        self.layout += f"; targets are {self.masks.reading}" if self.masks.surveys else ""
        self.records = list(_with_pages(frames, manifest))

    def truth(self, record: MaskRecord) -> np.ndarray:
        path, page, shape = record.mask, record.page, record.shape[:2]
        assert path is not None
        return self.cache.get(
            (path, page), lambda: resized(self.masks.read(path, page, shape), shape, path, record.image)
        )

    def arrays(self, record: MaskRecord) -> Iterator[Expected]:
        yield record.key, record.shape, record.dtype
        yield (record.mask, record.page), record.shape[:2], "bool"

    def _measure_page(self, image: Path, mask_file: Path, page: int | None) -> list[Any]:
        frame = self.frame(image, page)
        stored = self.masks.read(mask_file, page, shape := frame.shape[:2])
        mask = self.cache.get((mask_file, page), lambda: resized(stored, shape, mask_file, image))
        blobs, digests = mask_blobs(mask), [pixel_hash(to_grey(frame)), pixel_hash(np.packbits(mask))]
        if stored.shape != shape and len(mask_blobs(stored).areas) > len(blobs.areas):
            raise UserError(
                f"{mask_file} loses a target when it is scaled to the size of {image}. "
                f"Export it at {shape[1]}x{shape[0]}."
            )
        targets = np.column_stack([blobs.boxes, blobs.areas]).ravel().tolist()
        return [*digests, frame.shape, frame.dtype.name, stored.shape != shape, targets]

    def _measure_pair(self, image: Path, mask: Path | None = None) -> list[list[Any]]:
        if mask is None:
            raise UserError(f"{image} has no mask. Add one (all black if there is no target), or remove the image.")
        if (pages := pages_of(image)) != (own := pages_of(mask)):
            raise UserError(f"{image} has {len(pages)} frames but {mask} has {len(own)}. Give a mask for each frame.")
        return [self._measure_page(image, mask, page) for page in pages]

    def measure(self, records: Sequence[MaskRecord], manifest: Manifest) -> list[Any]:
        topic = f"frames and masks, whose targets are {self.masks.reading}"
        topic += f", stated, less {self.settings.rename}" if self.masks.reading.stated or self.settings.rename else ""
        return manifest.read(topic, [record.files for record in records], self._measure_pair)

    def inspect(self, record: MaskRecord, found: Any) -> None:
        record.digest, record.labels_digest, shape, record.dtype, was_resized, targets = found[record.page or 0]
        table = np.array(targets, np.int64).reshape(-1, 5)
        record.shape, record.targets, record.areas = tuple(shape), table[:, :4], table[:, 4]
        if was_resized:
            self.resized.update(record.files[1:])

    def review(self, splits: Mapping[str, Sequence[MaskRecord]]) -> None:
        if self.resized:
            log.warning(
                "Masks scaled to their image's size, whose aspect ratio they have: %s.", some(sorted(self.resized))
            )
        if "train" in splits and not any(len(frame.targets) for frame in splits["train"]):
            raise UserError(f"Every training mask in {self.root} is empty. Mark the targets in white on black.")
