"""8-connected blobs, numbered in raster order."""

from typing import NamedTuple

import cv2
import numpy as np

_STACK_PIXELS = 1 << 22


class Blobs(NamedTuple):
    """Blobs ordered by threshold, then by their first pixel."""

    level: np.ndarray  # (N,) index of the threshold
    centroids: np.ndarray  # (N, 2) row, column
    areas: np.ndarray  # (N,)
    peaks: np.ndarray  # (N,) highest score
    boxes: np.ndarray  # (N, 4) xyxy, the end exclusive


def _occupied(lines: np.ndarray) -> np.ndarray:
    """Indices of the lines that hold something, and of one empty line after each run of them."""
    kept = lines.copy()
    kept[1:] |= lines[:-1]
    return np.flatnonzero(kept)


def find_blobs(scores: np.ndarray, thresholds: np.ndarray) -> Blobs:
    """The blobs of `scores > threshold`, for (H, W) scores and ascending thresholds.

    Targets are sparse, so empty rows and columns are cut out, and what is left of every
    threshold's mask is labelled in one stack.
    """
    above = scores > thresholds[0]
    rows, columns = _occupied(above.any(1)), _occupied(above.any(0))
    if not len(rows):
        none = np.zeros(0, np.int64)
        return Blobs(none, np.zeros((0, 2)), none, np.zeros(0), np.zeros((0, 4), np.int64))
    packed = np.full((len(rows) + 1, len(columns)), -np.inf, np.float32)
    packed[:-1] = scores[rows][:, columns]
    step = max(1, _STACK_PIXELS // packed.size)
    parts = [_label(packed, rows, columns, thresholds[at : at + step], at) for at in range(0, len(thresholds), step)]
    return Blobs(*map(np.concatenate, zip(*parts, strict=True)))


def _label(packed: np.ndarray, rows: np.ndarray, columns: np.ndarray, thresholds: np.ndarray, first: int) -> Blobs:
    height, width = packed.shape
    stack = (packed > thresholds[:, None, None]).reshape(-1, width)
    count, numbers, stats, centres = cv2.connectedComponentsWithStats(stack.view(np.uint8), connectivity=8)
    pixels = np.flatnonzero(stack)
    owners = numbers.ravel()[pixels].astype(np.intp)
    starts, peaks = np.full(count, stack.size), np.full(count, -np.inf, np.float32)
    np.minimum.at(starts, owners, pixels)
    np.maximum.at(peaks, owners, packed.ravel()[pixels % packed.size])
    order = np.argsort(starts[1:]) + 1  # OpenCV's own numbers are not in raster order.
    left, top, across, down, areas = stats[order].astype(np.int64).T
    level = top // height
    # No blob spans a cut, so each is only shifted. Whole sums keep the centroids exact.
    x, y = columns[left], rows[top % height]
    sums = np.rint(centres[order, ::-1] * areas[:, None]) + np.stack([y - top, x - left], 1) * areas[:, None]
    return Blobs(level + first, sums / areas[:, None], areas, peaks[order], np.stack([x, y, x + across, y + down], 1))


def mask_blobs(mask: np.ndarray) -> Blobs:
    return find_blobs(mask, np.zeros(1, np.uint8))
