"""Linking detections over frames by their distance from where each track is expected.

Trackers that match by box overlap lose a target of a few pixels as soon as it moves by its own width. Norfair
matches by distance, but needs NumPy 1.
"""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from faintsight.core.batches import Detections

REACH = 8.0  # pixels from its expected place within which a track takes a detection, or its own size if that is more
FIRST_REACH = 24.0  # the same while its velocity is unknown, and the most that missed frames widen the reach to
PATIENCE = 10  # frames without a detection that end a track
TRAIL = 50  # places that a track remembers


def warped(points: np.ndarray, homography: np.ndarray) -> np.ndarray:
    """(..., 2) x, y mapped by a (3, 3) matrix."""
    mapped = points @ homography[:, :2].T + homography[:, 2]
    return np.asarray(mapped[..., :2] / mapped[..., 2:])


@dataclass(eq=False)
class Track:
    """One object's detections so far. It gets an `id` when it is first reported."""

    place: np.ndarray  # (2,) x, y where it was last seen, carried along with the scene since
    size: float  # its box's longer side
    score: float
    label: int
    frame: int  # the number of the frame where it was last seen
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))  # pixels a frame, against the scene
    stride: float = 0.0  # pixels against the scene between its last two detections
    hits: int = 1
    misses: int = 0  # in a row
    id: int | None = None
    trail: deque[np.ndarray] = field(default_factory=lambda: deque(maxlen=TRAIL))  # places as they were in each frame

    def elapsed(self, frame: int) -> int:
        """Frames since it was last seen; one where the numbers start again, as in joined videos."""
        return max(frame - self.frame, 1)

    def reach(self, frame: int) -> float:
        widened = REACH * np.sqrt(self.elapsed(frame)) if self.hits > 1 else FIRST_REACH
        return max(min(widened, FIRST_REACH), self.size)

    def extend(self, place: np.ndarray, size: float, score: float, frame: int) -> None:
        step = place - self.place
        self.velocity = self.velocity + (step / self.elapsed(frame) - self.velocity) * max(1 / self.hits, 0.4)
        self.place, self.size, self.score, self.stride = place, size, score, float(np.hypot(*step))
        self.frame, self.hits, self.misses = frame, self.hits + 1, 0


class Tracker:
    """Constant-velocity tracks, matched one to one with each frame's detections."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self.last_id = 0

    def update(
        self, frame: int, found: Detections, places: np.ndarray, camera: np.ndarray | None = None
    ) -> list[Track]:
        """Give the track of each detection, which is a new one if none fits.

        Args:
            frame: this frame's number. It rises from call to call, by more than one where frames were dropped.
            found: N detections. A track keeps to one class, and prefers a score like its last.
            places: (N, 2) x, y of their centres.
            camera: (3, 3) homography from the scene's place in the last frame to that in this one.
        """
        for track in self.tracks:
            track.place = track.place if camera is None else warped(track.place, camera)
            track.misses += 1
        owners: dict[int, Track] = {}
        # Established tracks choose first, so that a stray detection's track cannot take their place.
        for established in (True, False):
            free = np.array([index for index in range(len(places)) if index not in owners], int)
            tracks = [track for track in self.tracks if (track.hits > 2) == established]
            pairs = _matches(tracks, frame, places[free], found.scores[free], found.labels[free])
            owners |= {int(free[at]): track for track, at in pairs}
        sizes = (found.boxes[:, 2:] - found.boxes[:, :2]).max(1)
        for index, (place, size, score, label) in enumerate(zip(places, sizes, *found[1:], strict=True)):
            if index in owners:
                owners[index].extend(place, float(size), float(score), frame)
            else:
                owners[index] = Track(place, float(size), float(score), int(label), frame)
                self.tracks.append(owners[index])
            owners[index].trail.append(place)
        self.tracks = [track for track in self.tracks if track.misses < min(PATIENCE, 2 * track.hits)]
        return [owners[index] for index in range(len(places))]

    def identify(self, track: Track) -> int:
        """The track's id. Ids count from 1 in the order in which tracks are first reported."""
        if track.id is None:
            track.id = self.last_id = self.last_id + 1
        return track.id


def _matches(
    tracks: list[Track], frame: int, places: np.ndarray, scores: np.ndarray, labels: np.ndarray
) -> list[tuple[Track, int]]:
    """The pairs of a track and a detection's index that differ least in place and score."""
    if not tracks or not len(places):
        return []
    from scipy.optimize import linear_sum_assignment  # Single images need not wait for SciPy to load.

    expected = np.array([track.place + track.velocity * track.elapsed(frame) for track in tracks])
    distances = np.linalg.norm(expected[:, None] - places, axis=2) / [[track.reach(frame)] for track in tracks]
    allowed = (distances < 1) & np.equal.outer([track.label for track in tracks], labels)
    earlier = np.array([[track.score] for track in tracks])
    unlike = np.abs(earlier - scores) / np.fmax(earlier + scores, 1e-9)  # from 0 to 1, as the distances are
    pairs = zip(*linear_sum_assignment(np.where(allowed, distances + unlike - 2, 0)), strict=True)
    return [(tracks[row], column) for row, column in pairs if allowed[row, column]]
