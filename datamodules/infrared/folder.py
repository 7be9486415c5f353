"""Infrared frames with masks, in any of the usual layouts."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from faintsight.core.errors import UserError, log, some
from faintsight.core.images import pixel_hash, read_image, to_grey
from faintsight.datamodules.cache import Expected
from faintsight.datamodules.infrared.layout import MaskRecord, find_frames
from faintsight.datamodules.infrared.masks import fit_mask, read_mask
from faintsight.datamodules.manifest import Manifest
from faintsight.datamodules.source import Source, SourceSettings
from faintsight.models.infrared.blobs import mask_blobs


class InfraredSource(Source[MaskRecord]):
    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        self.resized: set[Path] = set()

    def discover(self, manifest: Manifest, faults: list[str]) -> list[MaskRecord]:
        frames = find_frames(self.settings.root, faults)
        image, mask = next((frame.image, frame.mask) for frame in frames if frame.mask)
        example = " and ".join(str(path.relative_to(self.settings.root)) for path in (image, mask))
        self.layout = f"frames and masks, such as {example}"
        return frames

    def load(self, record: MaskRecord) -> tuple[np.ndarray, np.ndarray]:
        grey, mask = self._grey(record.image), record.mask
        assert mask is not None
        return grey, self.cache.get(mask, lambda: fit_mask(read_mask(mask), grey.shape, mask, record.image))

    def arrays(self, record: MaskRecord) -> Iterator[Expected]:
        yield record.image, record.shape, record.dtype
        yield record.mask, record.shape, "bool"

    def _grey(self, image: Path) -> np.ndarray:
        return self.cache.get(image, lambda: to_grey(read_image(image)))

    def _measure_pair(self, image: Path, mask_file: Path | None = None) -> list[Any]:
        if mask_file is None:
            raise UserError(f"{image} has no mask. Add one (all black if there is no target), or remove the image.")
        grey, stored = self._grey(image), read_mask(mask_file)
        if stored.mean() > 0.5:
            raise UserError(f"{mask_file} marks most of the frame as target. Save targets in white on black.")
        mask = self.cache.get(mask_file, lambda: fit_mask(stored, grey.shape, mask_file, image))
        blobs, digests = mask_blobs(mask), [pixel_hash(grey), pixel_hash(np.packbits(mask))]
        targets = np.column_stack([blobs.boxes, blobs.areas]).ravel().tolist()
        return [*digests, grey.shape, grey.dtype.name, stored.shape != grey.shape, targets]

    def measure(self, records: Sequence[MaskRecord], manifest: Manifest) -> list[Any]:
        return manifest.read("frames and masks", [record.files for record in records], self._measure_pair)

    def inspect(self, record: MaskRecord, found: Any) -> None:
        record.digest, record.mask_digest, shape, record.dtype, resized, targets = found
        table = np.array(targets, np.int64).reshape(-1, 5)
        record.shape, record.targets, record.areas = tuple(shape), table[:, :4], table[:, 4]
        if resized:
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
