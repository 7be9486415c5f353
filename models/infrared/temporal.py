"""Deciding with earlier frames which of a network's responses are targets. It never looks ahead."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from faintsight.core.batches import Detections
from faintsight.models.infrared.background import Background, around
from faintsight.models.infrared.segmenter import Observation, Segmentation, SegmenterSettings, Target
from faintsight.models.tracking import Track, Tracker, warped

NEW_SHARE = 0.5  # of a response's contrast that the background must lack for it to be new in its place
CONFIRMING = 3  # votes, one a frame, after which a track is a target even while it is faint or at rest
FADING = 10  # frames for which it stays one while it is too faint for a vote
ALONE = 8.0  # times the contrast of the clutter around it, from which a response stands alone
DETACHED = 2.0  # the same over its own rim, which is enough in a smooth sky
SMOOTH = 0.15  # the median Laplacian of such a sky, in the frame's deviations
STILL = 1.0  # pixels; a track that keeps this close to one place on the sensor...
PASSED = 8.0  # ...while the scene moves by this many is stuck to the sensor
LEAP = 2.0  # pixels from one frame to the next
FAINT_SIZE = 5  # pixels; a wider blob below the threshold is not confirmed by standing alone
MAX_FAINT = 64  # responses below the threshold that are followed in a frame


class _Response(NamedTuple):
    target: Target
    level: float  # the probability above which its pixels lie
    peak: tuple[int, int]  # x, y of its highest contrast
    contrast: float


@dataclass
class _Evidence:
    """What is known of one track."""

    start: np.ndarray  # (2,) where it began on the sensor
    scene_start: np.ndarray  # (2,) where that place of the scene is now
    wandered: bool = False  # on the sensor
    votes: int = 0  # frames in which it stood alone or had moved to a new place, less those as part of the scene
    unclear: int = 0  # frames in a row in which it was too faint for a vote


class TemporalFilter:
    """Follows the responses of one sequence, and keeps those that are targets.

    A response above the threshold is kept unless it belongs to the scene or is stuck to the sensor. One below it
    needs a track that is confirmed.
    """

    def __init__(self, settings: SegmenterSettings, tracker: Tracker) -> None:
        self.settings, self.tracker, self.background = settings, tracker, Background()
        self.evidence: dict[Track, _Evidence] = {}

    def __call__(self, seen: Observation, number: int) -> tuple[Segmentation, list[Track]]:
        """The targets of the next frame, and the track of each."""
        contrast = cv2.blur(seen.frame, (3, 3)) - cv2.blur(seen.frame, (11, 11))
        contrast = np.abs(contrast) if self.settings.polarity == "both" else contrast
        had_background = self.background.is_known
        camera = self.background.update(seen.frame, contrast)
        if had_background and camera is None:  # A cut: what now lies where a target was must be confirmed afresh.
            self.evidence.clear()
        responses = self._responses(seen.probabilities, contrast)
        places = np.array([own.target[:2] for own in responses]).reshape(-1, 2)
        corners = np.array([own.target.box for own in responses]).reshape(-1, 4)
        scores = np.array([own.target.score for own in responses])
        tracks = self.tracker.update(number, Detections(corners, scores, np.zeros(len(places), int)), places, camera)
        if camera is not None:
            for known in self.evidence.values():
                known.scene_start = warped(known.scene_start, camera)
        self.evidence = {
            track: self.evidence.get(track) or _Evidence(track.place, track.place) for track in self.tracker.tracks
        }
        earlier = self.background.contrast_at(np.array([own.peak for own in responses]).reshape(-1, 2))
        kept = [
            (response, track)
            for response, track, before in zip(responses, tracks, earlier.tolist(), strict=True)
            if self._is_target(response, track, before, seen.frame, contrast)
        ]
        result = Segmentation(seen.probabilities, self.settings.threshold)
        result.targets = [response.target for response, _ in kept]
        result.mask = _mask(seen.probabilities, [response for response, _ in kept])
        return result, [track for _, track in kept]

    def _responses(self, probabilities: np.ndarray, contrast: np.ndarray) -> list[_Response]:
        """The targets of the single frame, then the best blobs that only reach the faint threshold."""
        threshold, faint = self.settings.threshold, self.settings.lowered(self.settings.faint_odds)
        strong, weak = (
            [own for own in Segmentation(probabilities, level).targets if self.settings.takes_area(np.array(own.area))]
            for level in (threshold, faint)
        )
        weak = sorted((own for own in weak if own.score <= np.float32(threshold)), key=lambda own: -own.score)
        responses = []
        for level, targets in ((threshold, strong), (faint, weak[:MAX_FAINT])):
            for target in targets:
                left, top, right, bottom = target.box
                _, highest, _, (x, y) = cv2.minMaxLoc(contrast[top:bottom, left:right])
                responses.append(_Response(target, level, (left + x, top + y), highest))
        return responses

    def _is_target(
        self, response: _Response, track: Track, before: float, frame: np.ndarray, contrast: np.ndarray
    ) -> bool:
        """Add one frame's evidence to a track and judge it. `before` is the background's contrast there, or NaN."""
        known, is_strong = self.evidence[track], response.level == self.settings.threshold
        known.wandered |= math.dist(track.place, known.start) > STILL
        if not known.wandered and math.dist(known.start, known.scene_start) > PASSED:
            return False
        # A swaying twig is new in its place too, but stays within its own size.
        has_moved = math.dist(track.place, known.scene_start) > track.size + STILL
        if math.isnan(before):  # If there is a background, this part of the scene has only just come into view.
            is_new, is_scene = False, self.background.is_known and not has_moved
        else:
            is_new = before < (1 - NEW_SHARE) * response.contrast
            is_scene = not is_new
        # A vote takes more than the faint threshold: halfway from there to the threshold, in logits.
        is_clear = response.target.score > self.settings.lowered(math.sqrt(self.settings.faint_odds))
        known.unclear = 0 if is_clear else known.unclear + 1
        if known.unclear > FADING:
            known.votes = 0
        # A target that comes to rest turns into scene slowly. A faint track that leaps onto scene has lost its target.
        if known.votes >= CONFIRMING and (is_strong or not is_scene or track.stride <= LEAP):
            return True
        is_sharp = is_strong or track.size <= FAINT_SIZE
        if is_clear and ((is_new and has_moved) or (is_sharp and _stands_alone(response, frame, contrast))):
            known.votes = min(known.votes + 1, CONFIRMING)
        elif is_scene:
            known.votes = max(known.votes - 1, 0)
            return False
        return is_strong or known.votes >= CONFIRMING


def _ring(image: np.ndarray, target: Target, gap: int, width: int) -> np.ndarray:
    """The values on a square ring that lies `gap` pixels outside the target; only a 0 if none is in the image."""
    left, top, right, bottom = target.box
    x, y, inner = (left + right) // 2, (top + bottom) // 2, max(right - left, bottom - top) // 2 + gap
    square = around(image, x, y, inner + width)
    outside = np.ones(square.shape, bool)
    around(outside, min(x, inner + width), min(y, inner + width), inner)[:] = False
    return square[outside] if outside.any() else np.zeros(1)


def _quantile(values: np.ndarray, share: float) -> float:
    """`np.quantile` takes ten times as long on so few values."""
    return float(np.sort(values, axis=None)[int(share * values.size)])


def _stands_alone(response: _Response, frame: np.ndarray, contrast: np.ndarray) -> bool:
    """Whether a response is far above all clutter around it, or in a smooth sky and joined to nothing, as a mast is."""
    if response.contrast > ALONE * _quantile(np.abs(_ring(contrast, response.target, 7, 16)), 0.98):
        return True
    if _quantile(np.abs(cv2.Laplacian(around(frame, *response.peak, 20).copy(), -1)), 0.5) > SMOOTH:
        return False
    rim, (left, top, right, bottom) = _ring(frame, response.target, 2, 2), response.target.box
    level = _quantile(rim, 0.5)
    heights, rim = frame[top:bottom, left:right] - level, rim - level
    sign = 1 if heights.max() >= -heights.min() else -1  # With both polarities, a target may be dark.
    return bool((sign * heights).max() > DETACHED * (sign * rim).max())


def _mask(probabilities: np.ndarray, responses: list[_Response]) -> np.ndarray:
    """(H, W) bool: the pixels of these responses, and none of a neighbour that reaches into their boxes."""
    mask = np.zeros(probabilities.shape, bool)
    for target, level, _, _ in responses:
        left, top, right, bottom = target.box
        inside = probabilities[top:bottom, left:right]
        _, numbers, stats, _ = cv2.connectedComponentsWithStats((inside > level).view(np.uint8), connectivity=8)
        mask[top:bottom, left:right] |= numbers == np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] == target.area)[0] + 1
    return mask
