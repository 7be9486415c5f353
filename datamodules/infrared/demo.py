"""Generated infrared scenes: sky, clouds, ground clutter, sensor noise and a few faint targets."""

from pathlib import Path

import cv2
import numpy as np

from faintsight.core.images import write_image
from faintsight.datamodules.infrared.folder import InfraredSource
from faintsight.datamodules.provision import provide

COUNTS = {"train": 160, "val": 24, "test": 48}


def _clouds(rng: np.random.Generator, height: int, width: int, coarsest: int) -> np.ndarray:
    """Noise of several scales, with a deviation near 1."""
    octaves = (rng.standard_normal((coarsest << octave,) * 2, np.float32) * 0.55**octave for octave in range(5))
    return np.sum([cv2.resize(octave, (width, height), interpolation=cv2.INTER_CUBIC) for octave in octaves], axis=0)


def infrared_scene(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An (H, W) uint8 frame and its boolean mask."""
    height, width = int(rng.integers(128, 161)), int(rng.integers(160, 225))
    y, x = np.indices((height, width), np.float32)
    frame = rng.uniform(40, 80) + rng.uniform(10, 40) * y / height
    frame += rng.uniform(15, 50) / (1 + np.exp(-3 * _clouds(rng, height, width, 3)))
    if rng.random() < 0.6:
        skyline = height * rng.uniform(0.7, 0.9) + 5 * _clouds(rng, height, width, 4)[0]
        frame += cv2.GaussianBlur((y > skyline) * (20 + 9 * _clouds(rng, height, width, 10)), (0, 0), 1.2)
    mask = np.zeros((height, width), bool)
    for _ in range(rng.integers(1, 4)):
        across, down = (x - rng.uniform(6, width - 6)), (y - rng.uniform(6, height - 6))
        spot = np.exp(-((across / rng.uniform(0.9, 2.4)) ** 2 + (down / rng.uniform(0.9, 2.4)) ** 2) / 2)
        frame += rng.uniform(18, 55) * spot
        mask |= spot > 0.4
    frame += rng.normal(0, rng.uniform(1.5, 3), frame.shape) + rng.normal(0, 0.8, width)
    return frame.clip(0, 255).round().astype(np.uint8), mask


def write_scenes(root: Path) -> None:
    for number, (split, count) in enumerate(COUNTS.items()):
        for index in range(count):
            frame, mask = infrared_scene(np.random.default_rng([number, index]))
            write_image(root / split / "images" / f"{split}_{index:03}.png", frame)
            write_image(root / split / "masks" / f"{split}_{index:03}.png", mask * np.uint8(255))


class InfraredDemo(InfraredSource):
    def obtain(self) -> None:
        provide(self.settings.root, write_scenes)
