"""What the scene looked like in earlier frames, followed through the camera's motion."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from faintsight.models.tracking import warped

KEY_INTERVAL = 5  # frames from one kept frame to the next
MIN_AGE, MAX_AGE = 10, 30  # frames; those between show the background. In newer ones a slow target hides itself.
WORKING_SIDE = 320  # pixels; larger frames are shrunk to measure their motion
MIN_CORNERS = 12
MIN_CORRELATION = 0.4  # of the detail of two registered frames, below which they show different scenes or only noise
RESTING_CORRELATION = 0.95  # the same, above which the camera has not moved
SLACK = 1  # pixels of error in the registration


@dataclass
class _KeyFrame:
    count: int
    contrast: np.ndarray  # (H, W)
    from_newest: np.ndarray  # (3, 3) homography from the newest key frame's pixels to this one's


def _detail(frame: np.ndarray, shrink: int) -> np.ndarray:
    """The frame's fine structure as uint8, whatever the camera's gain and shading."""
    height, width = (max(side // shrink, 1) for side in frame.shape)
    small = cv2.resize(frame[: height * shrink, : width * shrink], (width, height), interpolation=cv2.INTER_AREA)
    detail = cv2.blur(small, (3, 3)) - cv2.blur(small, (15, 15))
    return (detail * np.float32(32 / (cv2.meanStdDev(detail)[1].item() or 1)) + 128).clip(0, 255).astype(np.uint8)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Of two pictures of detail; 0 if either has none."""
    a, b = (own.ravel().astype(np.float32) - 128 for own in (first, second))
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or 1))


class Background:
    """Registers each frame to the newest key frame by a homography from tracked corners.

    Where that fails, as after a cut or on a featureless sky, the earlier frames are forgotten.
    """

    def __init__(self) -> None:
        self.count = 0
        self.keys: deque[_KeyFrame] = deque(maxlen=MAX_AGE // KEY_INTERVAL + 1)
        self.from_key = np.eye(3)  # from the newest key frame's pixels to the current frame's
        self.detail: np.ndarray = np.zeros((0, 0), np.uint8)  # of the newest key frame, shrunk
        self.corners: np.ndarray = np.zeros((0, 2), np.float32)  # x, y in that

    @property
    def is_known(self) -> bool:
        """Whether there is a frame that is old enough to show the background."""
        return bool(self.keys) and self.count - self.keys[0].count >= MIN_AGE

    def update(self, frame: np.ndarray, contrast: np.ndarray) -> np.ndarray | None:
        """Take the next (H, W) float32 frame with its map of local contrast.

        Returns:
            The (3, 3) homography from the last frame to this one, or None if there is none.
        """
        self.count += 1
        shrink = -(-max(frame.shape) // WORKING_SIDE)
        detail, step = _detail(frame, shrink), None
        enlarge = np.array([[shrink, 0, (shrink - 1) / 2], [0, shrink, (shrink - 1) / 2], [0, 0, 1]])
        if self.keys and self.keys[-1].contrast.shape == contrast.shape:
            found = self._register(detail, np.linalg.inv(enlarge) @ self.from_key @ enlarge)
            if found is not None:
                from_key = enlarge @ found @ np.linalg.inv(enlarge)
                step, self.from_key = from_key @ np.linalg.inv(self.from_key), from_key
        if step is None:
            self.keys.clear()
        if not self.keys or self.count - self.keys[-1].count >= KEY_INTERVAL:
            for key in self.keys:
                key.from_newest = key.from_newest @ np.linalg.inv(self.from_key)
            self.keys.append(_KeyFrame(self.count, contrast, np.eye(3)))
            corners = cv2.goodFeaturesToTrack(detail, 80, 0.02, 12)
            self.corners = np.zeros((0, 2), np.float32) if corners is None else corners.reshape(-1, 2)
            self.detail, self.from_key = detail, np.eye(3)
        return step

    def _register(self, detail: np.ndarray, guess: np.ndarray) -> np.ndarray | None:
        """The homography from the newest key frame. A scene with too few corners can still be seen to be at rest."""
        for homography, least in ((self._from_corners(detail, guess), MIN_CORRELATION), (guess, RESTING_CORRELATION)):
            if homography is not None:
                earlier = cv2.warpPerspective(self.detail, homography, detail.shape[::-1], borderValue=(128,))
                if _correlation(earlier, detail) > least:
                    return homography
        return None

    def _from_corners(self, detail: np.ndarray, guess: np.ndarray) -> np.ndarray | None:
        if len(self.corners) < MIN_CORNERS:
            return None
        start = warped(self.corners, guess).astype(np.float32)
        moved, status, _ = cv2.calcOpticalFlowPyrLK(
            self.detail, detail, self.corners, start, winSize=(15, 15), flags=cv2.OPTFLOW_USE_INITIAL_FLOW
        )
        followed = status.ravel() > 0
        if followed.sum() < MIN_CORNERS:
            return None
        homography, inliers = cv2.findHomography(self.corners[followed], moved[followed], cv2.RANSAC, 1, maxIters=100)
        fits = homography is not None and inliers.sum() >= MIN_CORNERS and 0.5 < np.linalg.det(homography) < 2
        return homography if fits else None

    def contrast_at(self, places: np.ndarray) -> np.ndarray:
        """(N,) the median contrast that the scene had at these (N, 2) x, y of the current frame; NaN if unknown."""
        seen: list[list[float]] = [[] for _ in places]
        for key in (key for key in self.keys if self.count - key.count >= MIN_AGE):
            height, width = key.contrast.shape
            there = np.rint(warped(places, key.from_newest @ np.linalg.inv(self.from_key)))
            for values, (x, y) in zip(seen, there.tolist(), strict=True):
                if 0 <= x < width and 0 <= y < height:
                    values.append(around(key.contrast, int(x), int(y), SLACK).max())
        return np.array([sorted(values)[(len(values) - 1) // 2] if values else np.nan for values in seen])


def around(image: np.ndarray, x: int, y: int, radius: int) -> np.ndarray:
    """The square around a pixel, as far as it lies in the image."""
    return image[max(y - radius, 0) : y + radius + 1, max(x - radius, 0) : x + radius + 1]
