"""Growing a training mask from each target's point or box, by the target's contrast with its surroundings."""

import cv2
import numpy as np

from faintsight.core.batches import Boxes
from faintsight.metrics.located import are_points
from faintsight.models.infrared.frames import as_it_is
from faintsight.models.infrared.palettes import temperatures

# The shares and the exponent were chosen against the true masks of SIRST's training list.
REACH = 24  # pixels around a label that are looked at
SLIP = 1  # pixels by which a point may miss its target
MAX_AREA, MAX_DRIFT = 600, 4.0  # A region that is larger, or centred further from its point, has run into clutter.
LEVELS = 24
AREA_EXPONENT = 0.3  # favours a whole target over its brightest part
POINT_SHARE = 0.35  # of the core's mean contrast, above which a pixel is target
LOOSE_SHARE, TIGHT_SHARE = 0.25, 0.12  # of the peak contrast in a box
TIGHT_SLACK = 6  # pixels of width and height together that a tight box may have to spare
BACKGROUND_PERCENTILE = 80  # of the surroundings, so that their noise stays below the threshold
_SQUARE, _CROSS = np.ones((3, 3), np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def _widened(region: np.ndarray, pixels: int, step: np.ndarray = _SQUARE) -> np.ndarray:
    return cv2.dilate(region.view(np.uint8), step, iterations=pixels).view(bool)


def _connected(allowed: np.ndarray, seed: tuple[int, int]) -> np.ndarray:
    """The 8-connected part of `allowed` around the pixel `seed`, a row and column, which always belongs to it."""
    canvas = allowed.astype(np.uint8)
    canvas[seed] = 1
    cv2.floodFill(canvas, None, seed[::-1], [2], flags=8)  # type: ignore[call-overload]
    return np.asarray(canvas == 2)


def _brightest(patch: np.ndarray, region: np.ndarray) -> tuple[int, int]:
    return divmod(int(np.where(region, patch, -np.inf).argmax()), patch.shape[1])


def _surroundings(patch: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The values within two pixels of a region; all values if it fills the patch."""
    ring = _widened(region, 2) & ~region
    return patch[ring] if ring.any() else patch


def _core(patch: np.ndarray, seed: tuple[int, int], point: np.ndarray) -> np.ndarray:
    """Of the regions around `seed` at falling thresholds, the one with the steepest edge."""
    best, steepest, centre = _connected(patch > np.inf, seed), 0.0, np.argwhere(point)[0]
    for level in np.linspace(patch[seed], patch.min(), LEVELS + 1)[1:-1]:
        region = _connected(patch > level, seed)
        pixels = np.argwhere(region)
        inner, outer = region & _widened(~region, 1, _CROSS), _widened(region, 1, _CROSS) & ~region
        if len(pixels) > MAX_AREA or np.linalg.norm(pixels.mean(0) - centre) > MAX_DRIFT or not outer.any():
            break
        if (step := (patch[inner].mean() - patch[outer].mean()) * len(pixels) ** AREA_EXPONENT) > steepest:
            best, steepest = region, step
    return best


def _from_point(patch: np.ndarray, point: np.ndarray) -> np.ndarray:
    seed = _brightest(patch, _widened(point, SLIP))
    core = _core(patch, seed, point)
    background = np.percentile(_surroundings(patch, _widened(core, 1)), BACKGROUND_PERCENTILE)
    above = patch > background + POINT_SHARE * (patch[core].mean() - background)
    return _connected(above & _widened(core, 2, _CROSS), seed)


def _from_box(patch: np.ndarray, box: np.ndarray) -> np.ndarray:
    """A box that its target nearly fills was drawn around the faint rim too, so that is then taken in."""
    # In a loose box, the brightest pixel may well be noise or a bright horizon. A spot is sought instead.
    spots = cv2.GaussianBlur(patch, (0, 0), 1) - cv2.GaussianBlur(patch, (0, 0), 3)
    spot = _connected(np.zeros_like(box), _brightest(spots, box))
    seed = _brightest(patch, box & _widened(spot, 1))
    background = np.percentile(_surroundings(patch, box), BACKGROUND_PERCENTILE)
    loose, tight = (
        _connected(box & (patch > background + share * (patch[seed] - background)), seed)
        for share in (LOOSE_SHARE, TIGHT_SHARE)
    )
    slack = np.ptp(np.argwhere(box), axis=0).sum() - np.ptp(np.argwhere(loose), axis=0).sum()
    return tight if slack <= TIGHT_SLACK else loose


def grow_mask(frame: np.ndarray, truth: Boxes, polarity: str = "bright") -> np.ndarray:
    """An (H, W) bool mask with one blob for each target that is not ignored. It is for training, never for scoring.

    Args:
        frame: (H, W), or (H, W, 3) in false colour.
        polarity: whether targets are `bright` or `dark`; with `both`, each is what it is more of.
    """
    grey, boxes = as_it_is(temperatures(frame))[0], truth.boxes[~truth.ignored]
    mask = np.zeros(grey.shape, bool)
    for box, is_point in zip(boxes, are_points(boxes), strict=True):
        if is_point:
            start = ((box[:2] + box[2:]) / 2).astype(int)
            end = start + 1
        else:
            start = np.minimum(np.rint(box[:2]), np.ceil(box[2:]) - 1).astype(int)
            end = np.maximum(np.rint(box[2:]).astype(int), start + 1)
        left, top = np.maximum(start - REACH, 0)
        window = np.s_[top : end[1] + REACH, left : end[0] + REACH]
        patch = grey[window].astype(np.float32)
        labelled = np.zeros(patch.shape, bool)
        labelled[start[1] - top : end[1] - top, start[0] - left : end[0] - left] = True
        if polarity == "both":
            inside = patch[_widened(labelled, SLIP)] - np.median(_surroundings(patch, _widened(labelled, 3)))
            patch *= 1 if inside.max() >= -inside.min() else -1
        elif polarity == "dark":
            patch *= -1
        mask[window] |= (_from_point if is_point else _from_box)(patch, labelled)
    return mask
