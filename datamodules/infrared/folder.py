"""Infrared frames with masks, in any of the usual layouts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from faintsight.core.errors import UserError, log, some
from faintsight.core.images import STACK_SUFFIXES, is_stack, pixel_hash, read_image, to_grey
from faintsight.datamodules.cache import Expected
from faintsight.datamodules.infrared.layout import MaskRecord, find_frames
from faintsight.datamodules.infrared.mask_files import MaskFiles, TruthSettings, pages_of
from faintsight.datamodules.infrared.masks import resized
from faintsight.datamodules.infrared.stacks import count_pages, read_page
from faintsight.datamodules.manifest import Manifest
from faintsight.datamodules.source import Source, SourceSettings
from faintsight.models.infrared.blobs import mask_blobs
from faintsight.models.infrared.palettes import is_false_colour


class InfraredSettings(SourceSettings, TruthSettings):
    """The `data` keys that a folder of frames and masks reads."""


def frame_digest(path: Path) -> str:
    """The hash of the luminance, also for a frame that is kept in colour."""
    return pixel_hash(to_grey(read_image(path, allow_nan=True)))


class InfraredSource(Source[MaskRecord]):
    settings: InfraredSettings
    masks: MaskFiles

    def __init__(self, settings: InfraredSettings) -> None:
        super().__init__(settings)
        self.resized: set[Path] = set()

    def discover(self, manifest: Manifest, faults: list[str]) -> list[MaskRecord]:
        frames = find_frames(self.inventory, faults)
        self.masks = MaskFiles((frame.mask for frame in frames if frame.mask), self.settings, manifest)
        self.stated_classes = self.masks.labels
        image, mask = next((frame.image, frame.mask) for frame in frames if frame.mask)
        example = " and ".join(str(path.relative_to(self.settings.root)) for path in (image, mask))
        self.layout = f"frames and masks, such as {example}"
        self.layout += f"; targets are {self.masks.reading}" if self.masks.surveys else ""
        return list(self._with_pages(frames, manifest))

    def _with_pages(self, frames: list[MaskRecord], manifest: Manifest) -> Iterator[MaskRecord]:
        """A stack becomes one record for each frame, and is one sequence."""
        paths = [frame.image for frame in frames if frame.mask and frame.image.suffix.lower() in STACK_SUFFIXES]
        found = manifest.read("stacks", [(path,) for path in paths], is_stack)
        stacks = {path for path, answer in zip(paths, found, strict=True) if answer is True}
        for frame in frames:
            if frame.mask is None or frame.image not in stacks:
                yield frame
                continue
            pages_of(frame.mask)  # Unpacked before loader workers are forked, as the frames are.
            for page in range(count_pages(frame.image)):
                yield replace(frame, name=f"{frame.name}#{page:05}", group=frame.name, frame=page, page=page)

    def load(self, record: MaskRecord) -> tuple[np.ndarray, np.ndarray]:
        """The frame, (H, W) or in false colour (H, W, 3), and its (H, W) bool mask."""
        frame, path, page = self._frame(record.image, record.page), record.mask, record.page
        assert path is not None
        shape = frame.shape[:2]
        return frame, self.cache.get(
            (path, page), lambda: resized(self.masks.read(path, page, shape), shape, path, record.image)
        )

    def arrays(self, record: MaskRecord) -> Iterator[Expected]:
        yield record.key, record.shape, record.dtype
        yield (record.mask, record.page), record.shape[:2], "bool"

    def _frame(self, image: Path, page: int | None) -> np.ndarray:
        def decode() -> np.ndarray:
            pixels = read_page(image, page, allow_nan=True)
            return np.ascontiguousarray(pixels[..., :3]) if is_false_colour(pixels) else to_grey(pixels)

        return self.cache.get((image, page), decode)

    def _measure_page(self, image: Path, mask_file: Path, page: int | None) -> list[Any]:
        frame = self._frame(image, page)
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
        record.digest, record.mask_digest, shape, record.dtype, was_resized, targets = found[record.page or 0]
        table = np.array(targets, np.int64).reshape(-1, 5)
        record.shape, record.targets, record.areas = tuple(shape), table[:, :4], table[:, 4]
        if was_resized:
            self.resized.update(record.files[1:])

    def review(self) -> None:
        if self.resized:
            log.warning(
                "Masks scaled to their image's size, whose aspect ratio they have: %s.", some(sorted(self.resized))
            )
        if "train" in self.splits and not any(len(frame.targets) for frame in self.splits["train"]):
            raise UserError(
                f"Every training mask in {self.settings.root} is empty. Mark the targets in white on black."
            )

    def labels_digest(self, record: MaskRecord) -> bytes:
        return record.mask_digest.encode()
