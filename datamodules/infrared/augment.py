"""Training crops: scaled, cut out near a target, flipped and relit."""

from typing import Annotated, NamedTuple

import albumentations as A
import cv2
import numpy as np
from pydantic import Field, NonNegativeFloat

from faintsight.core.settings import Fraction, ProperFraction, Settings
from faintsight.datamodules.infrared.generated import add_faults, add_targets
from faintsight.models.infrared.blobs import mask_blobs
from faintsight.models.infrared.frames import Scene
from faintsight.models.infrared.tiles import pad_to


class LabelledFrame(NamedTuple):
    scene: Scene  # Only the part that a crop shows is ever standardised.
    mask: np.ndarray  # (H, W) bool
    targets: np.ndarray  # (N, 4) xyxy
    false_alarms: np.ndarray = np.zeros((0, 2), int)  # (M, 2) xy


class AugmentSettings(Settings):
    size: Annotated[int, Field(ge=64)] = 256
    resize: bool = False  # resize whole frames to `size` instead of cropping
    on_target: Fraction = 0.6  # share of crops that are placed on a target
    zoom: NonNegativeFloat = 0.0  # half of the crops are scaled by up to 1 + zoom, either way
    flips: bool = True
    contrast: ProperFraction = 0.0
    brightness: NonNegativeFloat = 0.0  # in standard deviations of the frame
    generated: Fraction = 0.0  # share of the crops without a target that get generated ones
    faults: Fraction = 0.0  # share of crops that may get bad pixels, stripes, noise, text or compression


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

    def __call__(self, labelled: LabelledFrame, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A float32 crop and its uint8 mask, both (size, size)."""
        settings, size = self.settings, self.settings.size
        if settings.resize:
            frame, mask = labelled.scene.standardised(), labelled.mask.view(np.uint8)
        else:
            frame, mask = self.crop(labelled, rng)
        if frame.shape != (size, size):
            frame, mask = cv2.resize(frame, (size, size), interpolation=cv2.INTER_CUBIC), resize_mask(mask, size, size)
        self.flips.set_random_seed(int(rng.integers(1 << 32)))
        flipped = self.flips(image=frame, mask=mask)
        # Albumentations' own brightness change clips to [0, 1], which normalised frames leave.
        gain, offset = 1 + settings.contrast * rng.uniform(-1, 1), settings.brightness * rng.uniform(-1, 1)
        frame, mask = flipped["image"] * np.float32(gain) + np.float32(offset), np.array(flipped["mask"])
        if rng.random() < settings.generated and not mask.any():
            add_targets(frame, mask, rng)
        if rng.random() < settings.faults:
            add_faults(frame, mask, rng)
        return frame, mask

    def crop(self, labelled: LabelledFrame, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        scene, mask, targets, false_alarms = labelled
        zoom = (1 + self.settings.zoom) ** rng.uniform(-1, 1) if rng.random() < 0.5 else 1.0
        side = round(self.settings.size * zoom)
        room = (np.array(mask.shape[::-1]) - side).clip(0)
        centre = None
        if len(targets) and rng.random() < self.settings.on_target:
            box = targets[rng.integers(len(targets))]
            centre = (box[:2] + box[2:]) // 2
        elif len(false_alarms) and rng.random() < 0.5:
            centre = false_alarms[rng.integers(len(false_alarms))]
        if centre is None:
            corner = rng.integers(room + 1)
        else:
            corner = (centre - rng.integers(side // 16, side - side // 16, 2)).clip(0, room)
        window = np.s_[corner[1] : corner[1] + side, corner[0] : corner[0] + side]
        frame = scene._replace(pixels=scene.pixels[window]).standardised()
        return pad_to(frame, side, side), pad_to(mask[window].view(np.uint8), side, side)
