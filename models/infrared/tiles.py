"""Cutting a large frame into overlapping tiles, and padding a small one."""

from typing import NamedTuple

import cv2
import numpy as np

from faintsight.models.predictor import STRIDE


def pad_to(frame: np.ndarray, height: int, width: int) -> np.ndarray:
    """Mirror the frame beyond its lower and right edges until it has at least this size."""
    below, right = max(height - frame.shape[0], 0), max(width - frame.shape[1], 0)
    return cv2.copyMakeBorder(frame, 0, below, 0, right, cv2.BORDER_REFLECT_101)


class Span(NamedTuple):
    """One tile along one axis."""

    read: slice
    keep: slice  # in the frame
    inner: slice  # `keep`, in the tile


def spans(length: int, tile: int) -> list[Span]:
    """Overlapping tiles of one size, on the stride's grid, whose kept parts cover the axis once."""
    if length <= tile:
        return [Span(slice(0, length), slice(0, length), slice(0, length))]
    margin = max(tile // (6 * STRIDE), 2) * STRIDE  # Pixels at a tile's inner edges that only serve as context.
    count = -(-(length - 2 * margin) // (tile - 2 * margin))
    step = -(-(length - 2 * margin) // (count * STRIDE)) * STRIDE
    result = []
    for index in range(count):
        start = index * step
        low = start + margin if index else 0
        high = start + step + margin if index < count - 1 else length
        result.append(Span(slice(start, start + step + 2 * margin), slice(low, high), slice(low - start, high - start)))
    return result
