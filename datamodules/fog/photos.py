"""A training image, from which a crop is cut at any scale without scaling or fogging the rest."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import cv2
import numpy as np

from faintsight.core.batches import Boxes
from faintsight.datamodules.fog.scattering import Fog, veiled
from faintsight.models.fog.detector import resize

View = Literal["foggy", "clear"]


class Placement(NamedTuple):
    """Where an image lies on a canvas. All pairs are x, y in the canvas' pixels."""

    size: np.ndarray  # of the scaled image
    flip: bool
    origin: np.ndarray  # of its top left corner
    region: np.ndarray  # xyxy of the part of the canvas that it may fill

    def doubled(self, window: np.ndarray) -> Placement:
        """On a canvas that starts at `window` and has twice the resolution."""
        return Placement(2 * self.size, self.flip, 2 * (self.origin - window), 2 * (self.region - np.tile(window, 2)))


def shrunk_size(size: tuple[int, ...], longest: int) -> tuple[int, int]:
    """Width and height with at most this longer side."""
    scale = min(longest / max(size), 1)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def shrunk(image: np.ndarray, longest: int) -> np.ndarray:
    return image if max(image.shape[:2]) <= longest else resize(image, shrunk_size(image.shape[1::-1], longest))


def _sampled(image: np.ndarray, place: Placement, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """What the canvas shows of an image of any resolution between two corners."""
    step, first = image.shape[1::-1] / place.size, start - place.origin + 0.5
    first[0] = place.size[0] - first[0] if place.flip else first[0]
    x, y = first * step - 0.5
    matrix = np.array([[-step[0] if place.flip else step[0], 0, x], [0, step[1], y]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, (end - start).tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE)


class Photo(NamedTuple):
    size: tuple[int, ...]  # width and height, which `truth` is in
    pixels: Callable[[View, int], np.ndarray]  # a view's (h, w, 3) uint8 image, `shrunk` to a longer side
    truth: Boxes
    fog: Fog | None = None  # that the foggy view still has to get

    @classmethod
    def of(cls, clear: np.ndarray, foggy: np.ndarray, truth: Boxes) -> Photo:
        return cls(
            clear.shape[1::-1], lambda view, longest: shrunk(clear if view == "clear" else foggy, longest), truth
        )

    def paint(self, canvas: np.ndarray, view: View, place: Placement, longest: int) -> None:
        start = np.maximum(place.region[:2], place.origin).clip(0)
        end = np.minimum(place.region[2:], place.origin + place.size).clip(max=canvas.shape[1::-1])
        if (end > start).all():
            part = _sampled(self.pixels(view, longest), place, start, end)
            if view == "foggy" and self.fog:
                part = veiled(part, _sampled(self.fog.transmission, place, start, end), self.fog.airlight)
            canvas[start[1] : end[1], start[0] : end[0]] = part
