"""What training crops are given beyond their own content: generated targets, and the marks of a real camera.

Each function takes an (H, W) float32 crop in standard deviations, and changes it in place.
"""

import cv2
import numpy as np

REACH = 16  # pixels from a generated target's centre to the edge of its patch
OUTLINE = 0.3  # share of its peak above which a generated target is labelled
_ROWS, _COLUMNS = np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1].astype(np.float32)
_CHARACTERS = list("ABCDEFGHIKLMNOPRSTUVWXZ0123456789.:-+ ")


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _clutter(patch: np.ndarray) -> float:
    """The deviation of a patch's fine detail."""
    return max(float((patch - cv2.blur(patch, (9, 9))).std()), 0.01)


def _shape(rng: np.random.Generator) -> np.ndarray:
    """One blurred ellipse, or up to three that overlap, with a peak of 1."""
    size, parts = _log_uniform(rng, 0.6, 3.0), []
    for _ in range(1 if size < 1.2 else rng.integers(1, 4)):
        angle, (down, across) = rng.uniform(0, np.pi), rng.uniform(-0.8, 0.8, 2) * size
        rows, columns = _ROWS - down, _COLUMNS - across
        along, aside = rows * np.sin(angle) + columns * np.cos(angle), rows * np.cos(angle) - columns * np.sin(angle)
        parts.append(np.exp(-0.5 * ((along / (size * rng.uniform(1, 1.6))) ** 2 + (aside / size) ** 2)))
    shape = np.max(parts, axis=0)
    return np.asarray(shape / shape.max(), np.float32)


def add_targets(crop: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> None:
    """Up to three targets that stand out from the clutter around them, away from the labelled ones."""
    for _ in range(rng.integers(1, 4)):
        top, left = rng.integers(np.array(crop.shape) - 2 * REACH)
        patch = np.s_[top : top + 2 * REACH + 1, left : left + 2 * REACH + 1]
        if not mask[patch].any():
            shape, clutter = _shape(rng), _clutter(crop[patch])
            crop[patch] += shape * min(clutter * _log_uniform(rng, 7, 60), max(7 * clutter, 12))
            mask[patch] = shape > OUTLINE


def _bad_pixels(crop: np.ndarray, rng: np.random.Generator) -> None:
    count = rng.integers(1, 12)
    rows, columns = rng.integers(crop.shape, size=(count, 2)).T
    crop[rows, columns] += rng.choice([-1, 1, 1], count) * np.exp(rng.uniform(np.log(0.5), np.log(20), count))


def _noise(crop: np.ndarray, rng: np.random.Generator) -> None:
    crop += rng.standard_normal(crop.shape, np.float32) * _clutter(crop) * rng.uniform(0, 0.7)


def _stripes(crop: np.ndarray, rng: np.random.Generator) -> None:
    crop += rng.standard_normal(crop.shape[1], np.float32) * _clutter(crop) * rng.uniform(0, 0.7)


def _overlay(crop: np.ndarray, rng: np.random.Generator) -> None:
    """Burnt-in text, and sometimes a reticle."""
    ink = np.zeros(crop.shape, np.uint8)
    for _ in range(rng.integers(1, 3)):
        text, place = "".join(rng.choice(_CHARACTERS, rng.integers(4, 14))), rng.integers(-20, min(crop.shape), 2)
        font = int(rng.choice([cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_PLAIN, cv2.FONT_HERSHEY_DUPLEX]))
        cv2.putText(ink, text, place.tolist(), font, rng.uniform(0.35, 0.9), 255, int(rng.integers(1, 3)), cv2.LINE_AA)
    if rng.random() < 0.3:
        cv2.drawMarker(
            ink, rng.integers(0, min(crop.shape), 2).tolist(), 255, cv2.MARKER_CROSS, int(rng.integers(24, 80))
        )
    level = crop.min() if rng.random() < 0.2 else max(float(crop.max()), _log_uniform(rng, 2, 12))
    crop += (level - crop) * (ink / np.float32(255))


def _compression(crop: np.ndarray, rng: np.random.Generator) -> None:
    low, step = crop.min(), max(float(np.ptp(crop)), 1e-6) / 255
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))]
    encoded = cv2.imencode(".jpg", np.rint((crop - low) / step).astype(np.uint8), quality)[1]
    crop[:] = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)) * np.float32(step) + low


def add_faults(crop: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> None:
    """Each of the camera's marks with a chance of 0.4. Bad pixels and text spare the targets."""
    near = cv2.dilate(mask, np.ones((9, 9), np.uint8)) > 0
    spared = crop[near]
    for fault in (_bad_pixels, _overlay):
        if rng.random() < 0.4:
            fault(crop, rng)
    crop[near] = spared
    for fault in (_stripes, _noise, _compression):
        if rng.random() < 0.4:
            fault(crop, rng)
