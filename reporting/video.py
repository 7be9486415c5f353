"""Writing an annotated video."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from faintsight.core.files import atomic


@contextmanager
def video_writer(path: Path, fps: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Give a function that appends an RGB frame. The MP4 file appears once it is whole."""
    writer, count = cv2.VideoWriter(), 0
    with atomic(path) as partial:

        def append(frame: np.ndarray) -> None:
            nonlocal count
            if not count:
                writer.open(str(partial), cv2.VideoWriter.fourcc(*"mp4v"), round(fps, 2), frame.shape[1::-1])
            writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
            count += 1

        try:
            yield append
        finally:
            writer.release()
        # OpenCV does not tell when a write fails.
        if cv2.VideoCapture(str(partial)).get(cv2.CAP_PROP_FRAME_COUNT) != count or not count:
            raise OSError(errno.EIO, "the video could not be written", str(path))
