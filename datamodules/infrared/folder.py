"""Infrared frames with masks, in any of the usual layouts."""

from pathlib import Path

import numpy as np

from faintsight.core.errors import UserError, log, some
from faintsight.core.images import pixel_hash, read_image, to_grey
from faintsight.datamodules.infrared.layout import Frame, find_frames
from faintsight.datamodules.infrared.masks import fit_mask, read_mask
from faintsight.datamodules.source import Source, SourceSettings
from faintsight.models.infrared.blobs import mask_blobs


class InfraredSource(Source[Frame]):
    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        self.resized: set[Path] = set()

    def discover(self, faults: list[str]) -> list[Frame]:
        frames = find_frames(self.settings.root, faults)
        image, mask = next((frame.image, frame.mask) for frame in frames if frame.mask)
        example = " and ".join(str(path.relative_to(self.settings.root)) for path in (image, mask))
        self.layout = f"frames and masks, such as {example}"
        return frames

    def load(self, sample: Frame) -> tuple[np.ndarray, np.ndarray]:
        grey = self.cache.get(sample.image, lambda: to_grey(read_image(sample.image)))
        return grey, self.cache.get(sample.mask, lambda: self._read_mask(sample, grey.shape))

    def _read_mask(self, sample: Frame, shape: tuple[int, ...]) -> np.ndarray:
        if sample.mask is None:
            raise UserError(
                f"{sample.image} has no mask. Add one (all black if there is no target), or remove the image."
            )
        mask = read_mask(sample.mask)
        if mask.mean() > 0.5:
            raise UserError(f"{sample.mask} marks most of the frame as target. Save targets in white on black.")
        fitted = fit_mask(mask, shape, sample.mask, sample.image)
        if fitted is not mask:
            self.resized.add(sample.mask)
        return fitted

    def inspect(self, sample: Frame) -> None:
        grey, mask = self.load(sample)
        blobs = mask_blobs(mask)
        sample.digest, sample.mask_digest = pixel_hash(grey), pixel_hash(np.packbits(mask))
        sample.targets, sample.areas = blobs.boxes, blobs.areas

    def review(self) -> None:
        if self.resized:
            log.warning(
                "Masks scaled to their image's size, whose aspect ratio they have: %s.", some(sorted(self.resized))
            )
        if "train" in self.splits and not any(len(frame.targets) for frame in self.splits["train"]):
            raise UserError(
                f"Every training mask in {self.settings.root} is empty. Mark the targets in white on black."
            )

    def labels_digest(self, sample: Frame) -> bytes:
        return sample.mask_digest.encode()
