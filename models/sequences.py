"""Predicting a sequence: the network sees each frame alone, and what it finds is then followed in order."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from faintsight.core.batches import Detections
from faintsight.core.frames import Frame
from faintsight.models.infrared.segmenter import Segmenter
from faintsight.models.infrared.temporal import TemporalFilter
from faintsight.models.predictor import Predictor
from faintsight.models.tracking import Track, Tracker

TRACKED_SCORE = 0.3  # the least score of a box that is followed


class Sighting(NamedTuple):
    """A track as it is seen in one frame."""

    id: int  # from 1 in each sequence
    row: int  # the index of its target or box in the frame's prediction
    x: float  # of a target's centroid, or of a box's centre
    y: float
    trail: np.ndarray  # (N, 2) x, y in the last frames that it was seen in, ending with this one


class Tracked(NamedTuple):
    """One frame's result."""

    number: int
    time: float | None  # seconds since the first frame, if they are known
    found: Any  # a `Segmentation` or `Detections`, as for a single image
    tracks: list[Sighting]


class Follower(ABC):
    """One sequence. `observe` has no state and may run on several threads; `follow` takes the frames in order."""

    def __init__(self, predictor: Predictor[Any]) -> None:
        self.predictor, self.tracker = predictor, Tracker()

    def observe(self, images: Sequence[np.ndarray]) -> list[Any]:
        return self.predictor.predict(images)

    def follow(self, frame: Frame, observed: Any) -> Tracked:
        found, tracks = self._link(observed, frame.number)
        sightings = [
            Sighting(
                self.tracker.identify(track), index, float(track.place[0]), float(track.place[1]), np.array(track.trail)
            )
            for index, track in enumerate(tracks)
        ]
        return Tracked(frame.number, frame.time, found, sightings)

    @abstractmethod
    def _link(self, observed: Any, number: int) -> tuple[Any, list[Track]]:
        """The frame's prediction, and the tracks of its first objects."""


class _SingleFrames(Follower):
    def _link(self, observed: Any, number: int) -> tuple[Any, list[Track]]:
        return observed, []


class _Targets(Follower):
    def __init__(self, segmenter: Segmenter) -> None:
        super().__init__(segmenter)
        self.segmenter, self.filter = segmenter, TemporalFilter(segmenter.settings, self.tracker)

    def observe(self, images: Sequence[np.ndarray]) -> list[Any]:
        return self.segmenter.observe(images)

    def _link(self, observed: Any, number: int) -> tuple[Any, list[Track]]:
        return self.filter(observed, number)


class _Boxes(Follower):
    def __init__(self, detector: Predictor[Detections], min_score: float) -> None:
        super().__init__(detector)
        self.min_score = min_score

    def _link(self, observed: Detections, number: int) -> tuple[Any, list[Track]]:
        listed = Detections(*(part[observed.scores >= self.min_score] for part in observed))
        return observed, self.tracker.update(number, listed, (listed.boxes[:, :2] + listed.boxes[:, 2:]) / 2)


def follower(predictor: Predictor[Any], min_score: float = TRACKED_SCORE) -> Follower:
    """Begin a sequence. With `temporal` off in the predictor's settings, its frames stay apart and have no tracks."""
    if getattr(predictor.settings, "temporal", None) is False:
        return _SingleFrames(predictor)
    return _Targets(predictor) if isinstance(predictor, Segmenter) else _Boxes(predictor, min_score)
