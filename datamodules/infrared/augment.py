"""Training crops: scaled, cut out near a target, flipped and relit."""

from typing import Annotated

import albumentations as A
import cv2
import numpy as np
from pydantic import Field, NonNegativeFloat

from faintsight.core.settings import Fraction, ProperFraction, Settings
from faintsight.models.infrared.blobs import mask_blobs
from faintsight.models.infrared.segmenter import pad_to

# A normalised frame, its mask, and its targets' xyxy boxes.
NormalisedFrame = tuple[np.ndarray, np.ndarray, np.ndarray]


class AugmentSettings(Settings):
    size: Annotated[int, Field(ge=64)] = 256
    resize: bool = False  # resize whole frames to `size` instead of cropping
    on_target: Fraction = 0.6  # share of crops that are placed on a target
    zoom: NonNegativeFloat = 0.0  # half of the crops are scaled by up to 1 + zoom, either way
    flips: bool = True
    contrast: ProperFraction = 0.0
    brightness: NonNegativeFloat = 0.0  # in standard deviations of the frame


def resize_mask(mask: np.ndarray, width: int, height: int) -> np.ndarray:
    """A uint8 mask at another size. A target that would vanish keeps one pixel."""
    resized = (cv2.resize(mask.astype(np.float32), (width, height)) >= 0.5).astype(np.uint8)
    scale = np.array([width / mask.shape[1], height / mask.shape[0]] * 2)
    for box in mask_blobs(mask).boxes * scale:
        left, top, right, bottom = np.append(np.floor(box[:2]), np.ceil(box[2:])).astype(int)
        if not resized[top:bottom, left:right].any():
            resized[int((box[1] + box[3]) / 2), int((box[0] + box[2]) / 2)] = 1
    return resized


class Augmenter:
    def __init__(self, settings: AugmentSettings) -> None:
        self.settings = settings
        self.flips = A.Compose([A.D4(p=1.0)] if settings.flips else [])

    def __call__(self, labelled: NormalisedFrame, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A float32 crop and its uint8 mask, both (size, size)."""
        settings, size = self.settings, self.settings.size
        frame, mask = (labelled[0], labelled[1].view(np.uint8)) if settings.resize else self.crop(labelled, rng)
        if frame.shape != (size, size):
            frame, mask = cv2.resize(frame, (size, size), interpolation=cv2.INTER_CUBIC), resize_mask(mask, size, size)
        self.flips.set_random_seed(int(rng.integers(1 << 32)))
        flipped = self.flips(image=frame, mask=mask)
        # Albumentations' own brightness change clips to [0, 1], which normalised frames leave.
        gain, offset = 1 + settings.contrast * rng.uniform(-1, 1), settings.brightness * rng.uniform(-1, 1)
        return flipped["image"] * np.float32(gain) + np.float32(offset), flipped["mask"]

    def crop(self, labelled: NormalisedFrame, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        frame, mask, targets = labelled
        zoom = (1 + self.settings.zoom) ** rng.uniform(-1, 1) if rng.random() < 0.5 else 1.0
        side = round(self.settings.size * zoom)
        frame, mask = pad_to(frame, side, side), pad_to(mask.view(np.uint8), side, side)
        room = np.array(frame.shape[::-1]) - side
        if len(targets) and rng.random() < self.settings.on_target:
            box = targets[rng.integers(len(targets))]
            corner = ((box[:2] + box[2:]) // 2 - rng.integers(side // 16, side - side // 16, 2)).clip(0, room)
        else:
            corner = rng.integers(room + 1)
        window = np.s_[corner[1] : corner[1] + side, corner[0] : corner[0] + side]
        return frame[window], mask[window]
