"""The views in which a large image is predicted, and which of each one's boxes count."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

OVERLAP = 0.25  # of neighbouring tiles, so that any object this small lies whole in one of them
GROWTH = 3  # of the tiles' side from one scale to the next
MAX_ACROSS = 12  # Tiles are enlarged until an image is at most this many sides long.
MARGIN = 0.004  # share of a tile's side within which a box touches its edge


class Tile(NamedTuple):
    box: tuple[int, int, int, int]  # xyxy in the image
    side: int  # the length in the image that is scaled to the network's `size`
    least: float = 0  # the longer side of the objects that it is for; finer tiles see smaller ones better

    def counted(self, boxes: np.ndarray, width: int, height: int) -> np.ndarray:
        """Which (N, 4) boxes, in the image's pixels, are large enough and not cut by an edge within the image."""
        inner = np.array(self.box) != (0, 0, width, height)
        touching = np.abs(boxes - self.box) <= MARGIN * self.side
        return np.asarray(~(touching & inner).any(1) & ((boxes[:, 2:] - boxes[:, :2]).max(1) >= self.least))


def _starts(length: int, side: int) -> list[int]:
    count = math.ceil(max(length - side, 0) / (side * (1 - OVERLAP))) + 1
    return [round(start) for start in np.linspace(0, max(length - side, 0), count)]


def tiles(width: int, height: int, side: int | None) -> list[Tile]:
    """Overlapping tiles at each scale of which the image is more than twice as long, and the whole view."""
    longer, found, least = max(width, height), [], 0.0
    side = max(side or longer, longer // MAX_ACROSS)
    while longer > 2 * side:
        for left, top in product(_starts(width, side), _starts(height, side)):
            found.append(Tile((left, top, min(left + side, width), min(top + side, height)), side, least))
        least, side = side * OVERLAP / 2, side * GROWTH
    return [*found, Tile((0, 0, width, height), longer, least)]
