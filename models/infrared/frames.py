"""From a camera's frame to a network's input: mending the sensor's faults, then standardising."""

from typing import NamedTuple

import cv2
import numpy as np

from faintsight.core.images import to_grey
from faintsight.models.infrared.palettes import temperatures

# Optics spread a point over its neighbours. A bad pixel stands out from all eight by this many times their range;
# the targets of SIRST and IRSTD-1k stay below 2, and one-pixel aircraft in Hui et al.'s sequences below 8.
ISOLATED = 10.0
FAR = 2.0  # A value that lies this many times the scene's range beyond the scene stands for "no data".
FAR_AND_SMALL = 100.0  # the same for a few bright pixels, which might be a target
TAIL = 0.01  # share of the pixels at either end that does not decide the scene's range
LEVELS = 255
LIMIT = 1000.0  # deviations; keeps float16 finite
MIN_SCENE = 32  # pixels; a smaller picture within a flat border is an object on a flat background
_RING = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)

Window = tuple[slice, slice]  # rows and columns


class Scene(NamedTuple):
    """The part of a frame that shows the scene, with its statistics."""

    pixels: np.ndarray  # (h, w), at the frame's own bit depth
    window: Window  # where that lies in the frame
    floor: float
    mean: float  # above `floor`, which keeps a large offset from costing float32 its precision
    deviation: float

    def standardised(self) -> np.ndarray:
        """(h, w) float32 with mean 0 and deviation 1, so that neither bit depth, gain nor offset matters."""
        frame = self.pixels.astype(np.float32) - np.float32(self.floor)
        frame -= self.mean
        frame /= self.deviation or 1.0
        return frame.clip(-LIMIT, LIMIT, out=frame)


def as_it_is(pixels: np.ndarray) -> tuple[np.ndarray, Window]:
    """The (H, W) luminance, in which only NaN and infinite pixels are filled."""
    grey = to_grey(pixels)
    if grey.dtype.kind == "f" and not (finite := np.isfinite(grey)).all():
        grey = _filled(grey, ~finite)
    return grey, np.s_[0:, 0:]


def mended(pixels: np.ndarray) -> tuple[np.ndarray, Window]:
    """Read a palette back, cut a flat border off, and fill dead or hot pixels, lines and regions.

    Returns:
        The (h, w) scene, and where it lies in the frame.
    """
    grey, window = as_it_is(temperatures(pixels))
    if min(grey.shape) < 3:
        return grey, window
    grey = _without_isolated_pixels(grey)
    window = _within_border(grey)
    grey = _without_flat_lines(_without_flat_lines(grey[window]).T).T
    return _without_no_data(np.ascontiguousarray(grey)), window


def _sample(grey: np.ndarray) -> np.ndarray:
    step = max(min(grey.shape) // 100, 1) | 1
    return grey[::step, ::step].astype(np.float32)


def statistics(grey: np.ndarray, robust: bool) -> tuple[float, float, float]:
    """A floor, the mean above it, and the deviation. `robust` first pulls outliers in to near the scene's range.

    It leaves alone what lies within `LEVELS` grey levels of that, as a bright target on a flat sky does.
    """
    low = float(grey.min())
    limits = (-np.inf, np.inf)
    if robust:
        ordered = np.sort(_sample(grey), axis=None)
        low, high = (float(ordered[round(share * (len(ordered) - 1))]) for share in (TAIL, 1 - TAIL))
        gaps = np.diff(ordered)
        reach = max(high - low, LEVELS * float(gaps.min(initial=np.inf, where=gaps > 0)))
        limits = (-reach, high - low + reach)
    frame = grey.astype(np.float32) - np.float32(low)
    mean, deviation = cv2.meanStdDev(frame.clip(*limits, out=frame))
    return low, mean.item(), deviation.item()


def _without_isolated_pixels(grey: np.ndarray) -> np.ndarray:
    high, low = cv2.dilate(grey, _RING), cv2.erode(grey, _RING)
    sample = _sample(grey[:, 1:]) - _sample(grey[:, :-1])
    steps = np.sort(np.abs(sample), axis=None)
    noise = float(steps[: len(steps) - len(steps) // 50].mean(dtype=np.float64))
    noise = max(noise, float(steps[min(int(np.searchsorted(steps, 0, "right")), len(steps) - 1)]) / 2)  # half a level
    jump = cv2.max(cv2.subtract(grey, high), cv2.subtract(low, grey))
    places = np.flatnonzero(jump > 2 * ISOLATED * noise)
    above, below = (own.ravel()[places].astype(np.float64) for own in (high, low))
    bad = jump.ravel()[places] > ISOLATED * (above - below + 2 * noise)
    if not bad.any():
        return grey
    result = grey.copy()
    result.ravel()[places[bad]] = ((above + below) / 2)[bad]
    return result


def _flat_rows(grey: np.ndarray) -> np.ndarray:
    """(H,) bool: the rows that hold one value."""
    flat = (grey[:, 0] == grey[:, -1]) & (grey[:, 0] == grey[:, grey.shape[1] // 2])
    flat[flat] = (grey[flat] == grey[flat, :1]).all(1)
    return flat


def _within_border(grey: np.ndarray) -> Window:
    """Flat lines at an edge are a border if the first line of the picture is mostly another value."""
    shown = [np.flatnonzero(~_flat_rows(own)) for own in (grey, grey.T)]
    if min(map(len, shown)) < MIN_SCENE:
        return np.s_[0:, 0:]
    spans = []
    for lines, own, across in zip((grey, grey.T), shown, shown[::-1], strict=True):
        first, last = int(own[0]), int(own[-1])
        starts = first > 0 and np.mean(lines[first, across] != lines[first - 1, 0]) > 0.5
        ends = last + 1 < len(lines) and np.mean(lines[last, across] != lines[last + 1, 0]) > 0.5
        spans.append(slice(first if starts else 0, last + 1 if ends else len(lines)))
    return spans[0], spans[1]


def _without_flat_lines(grey: np.ndarray) -> np.ndarray:
    """Interpolate the flat rows that are darker or brighter than the rows on both sides, nearly all along."""
    flat = _flat_rows(grey)
    rows, live = np.flatnonzero(flat), np.flatnonzero(~flat)
    if not len(rows) or len(live) < MIN_SCENE:
        return grey
    after = np.searchsorted(live, rows)
    above, below, own = grey[live[(after - 1).clip(0)]], grey[live[after.clip(0, len(live) - 1)]], grey[rows]
    bad = ((own < np.minimum(above, below)) | (own > np.maximum(above, below))).mean(1) > 0.9
    result = grey.copy(order="K")
    result[rows[bad]] = above[bad] / 2 + below[bad] / 2
    return result


def _without_no_data(grey: np.ndarray) -> np.ndarray:
    """Fill the regions that hold the frame's lowest or highest value, where that lies far from all others."""
    lowest, highest = grey.min(), grey.max()
    between = (grey > lowest) & (grey < highest)
    low, high = cv2.minMaxLoc(grey, between.view(np.uint8))[:2]
    if low >= high or 4 * np.count_nonzero(between) < grey.size:
        return grey
    if low - float(lowest) > FAR * (high - low):
        grey = _filled(grey, grey == lowest)
    if (gap := (float(highest) - high) / (high - low)) > FAR:
        region = grey == highest
        grey = _filled(grey, region) if gap > FAR_AND_SMALL or region.mean() > TAIL else grey
    return grey


def _filled(grey: np.ndarray, bad: np.ndarray) -> np.ndarray:
    """Each bad pixel takes the value of the nearest good one."""
    holes = np.ascontiguousarray(bad).view(np.uint8)
    nearest = cv2.distanceTransformWithLabels(holes, cv2.DIST_L1, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
    return grey[~bad][nearest - 1]
