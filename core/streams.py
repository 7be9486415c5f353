"""Live sources: a camera or a network stream, read on a thread of its own so that the newest frame is the next."""

import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing

import numpy as np

from faintsight.core.addresses import redacted
from faintsight.core.errors import UserError, log
from faintsight.core.frames import Frame
from faintsight.core.images import checked

RETRY_SECONDS = 30.0
TIMEOUT_SECONDS = 5.0  # of silence, after which a connection counts as lost
PAUSE_SECONDS = 0.5  # between two attempts to connect


def _camera_frames(index: int) -> Generator[tuple[np.ndarray, float | None]]:
    import cv2

    camera = cv2.VideoCapture(index)
    try:
        if not camera.isOpened():
            raise ConnectionError("there is no such camera, or it is in use")
        while (result := camera.read())[0]:
            yield result[1][..., 2::-1] if result[1].ndim == 3 else result[1], None
        raise ConnectionError("it gives no frames")
    finally:
        camera.release()


class Stream:
    """The frames of a camera or a URL, to be iterated once.

    A frame that is not taken before the next one arrives is dropped, and leaves a gap in the frames' numbers. Their
    times are seconds since the first arrived. A URL of a recording loses no frame, has its own times, and ends.

    Args:
        source: a camera's index, or a URL.
        retry_seconds: for how long a lost source is tried again before a UserError ends the frames.

    Attributes:
        name: the source without its secrets.
        dropped: how many frames were dropped so far.
    """

    def __init__(self, source: int | str, retry_seconds: float = RETRY_SECONDS) -> None:
        self._source, self.retry_seconds = str(source), retry_seconds
        self.name = f"camera {source}" if self._source.isdecimal() else redacted(self._source)
        self.dropped = 0
        self._stopped = False
        self._changed = threading.Condition()
        self._newest: Frame | None = None
        self._error: Exception | None = None

    def stop(self) -> None:
        """End the frames. A signal handler or another thread may call this."""
        self._stopped = True

    def __iter__(self) -> Generator[Frame]:
        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        try:
            while not self._stopped:
                with self._changed:
                    reading = reader.is_alive()
                    self._changed.wait_for(lambda: self._newest is not None, 0.05)
                    frame, self._newest = self._newest, None
                    self._changed.notify()
                if frame is not None:
                    yield frame
                elif not reading:
                    if self._error:
                        raise self._error
                    return
        finally:
            self.stop()
            reader.join(TIMEOUT_SECONDS + 1)

    def _read(self) -> None:
        try:
            for frame, is_live in self._reconnecting():
                with self._changed:
                    while not is_live and self._newest is not None and not self._stopped:
                        self._changed.wait(0.05)
                    if self._stopped:
                        return
                    self.dropped += self._newest is not None
                    self._newest = frame
                    self._changed.notify()
        except Exception as error:  # It is raised again where the frames are taken.
            self._error = error

    def _connect(self) -> Generator[tuple[np.ndarray, float | None]]:
        """Frames, with their times if they are a recording's. A live source only ends by a ConnectionError."""
        if self._source.isdecimal():
            return _camera_frames(int(self._source))
        from faintsight.core.video import url_frames  # A camera need not wait for FFmpeg to load.

        return url_frames(self._source, self.name, TIMEOUT_SECONDS)

    def _reconnecting(self) -> Iterator[tuple[Frame, bool]]:
        number, start, lost, is_live = 0, 0.0, None, True
        while not self._stopped:
            try:
                with closing(self._connect()) as frames:
                    for pixels, seconds in frames:
                        if lost is not None:
                            log.info("%s is back after %.1f seconds.", self.name, time.monotonic() - lost)
                        start, lost, is_live = start if number else time.monotonic(), None, seconds is None
                        seconds = round(time.monotonic() - start, 3) if is_live else seconds
                        yield Frame(checked(pixels, f"Frame {number} of {self.name}"), number, seconds), is_live
                        number += 1
                return
            except ConnectionError as error:
                cause = str(error)
            if not number:
                raise UserError(
                    f"{self.name} cannot be opened ({cause}). Check the source, its password, and that it is running."
                )
            if not is_live:
                raise UserError(f"{self.name} broke off ({cause}). Download the recording, and give the file.")
            if lost is None:
                lost = time.monotonic()
                log.warning("Lost %s (%s). Trying again for %g seconds.", self.name, cause, self.retry_seconds)
            if time.monotonic() - lost >= self.retry_seconds:
                raise UserError(
                    f"{self.name} was lost and did not come back in {self.retry_seconds:g} seconds ({cause}). "
                    "Check the camera and its connection, or raise inference.retry_seconds."
                )
            time.sleep(PAUSE_SECONDS)
