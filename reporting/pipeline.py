"""From files to results: read, predict and write on several threads, in order, with only a few frames in memory."""

import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, islice
from typing import Any

import torch

from faintsight.core.errors import UserError, log
from faintsight.core.frames import Frame, read_frames
from faintsight.core.images import SeveralFrames, read_image
from faintsight.core.streams import Stream
from faintsight.core.terminal import shell_path
from faintsight.datamodules.sources import Source
from faintsight.models.predictor import Predictor
from faintsight.models.sequences import Tracked, follower
from faintsight.reporting.prediction_folder import PredictionFolder
from faintsight.reporting.predictions import Origin, PredictionFiles

MAX_WORKERS = 8
GPU_CHUNK = 16


def in_order[T](
    work: Callable[[list[T]], list[Any]], items: Iterable[T], workers: int, chunk_size: int
) -> Generator[Any]:
    """The results of `work` on chunks of the items. The workers share torch's threads.

    On a CPU that is faster than all cores on one small image.
    """
    remaining, threads = iter(items), torch.get_num_threads()
    workers = max(min(workers, threads), 1)
    pending: deque[Future[list[Any]]] = deque()
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads // workers,))
    try:
        while (chunk := list(islice(remaining, chunk_size))) or pending:
            pending.extend([pool.submit(work, chunk)] if chunk else [])
            if len(pending) > 2 * workers or not chunk:
                yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


class Pipeline:
    """Predicts the inputs that an opened folder lacks: the images first, then each sequence."""

    def __init__(
        self, predictor: Predictor[Any], files: PredictionFiles, folder: PredictionFolder, overlays: bool
    ) -> None:
        self.predictor, self.files, self.folder, self.overlays = predictor, files, folder, overlays
        self.chunk_size = 1 if predictor.device.type == "cpu" else GPU_CHUNK

    def run(self, sources: Sequence[Source]) -> list[str]:
        """Give the faults of the files that could not be read, or only in part. They stop no other file."""
        done, place = self.folder.done, shell_path(self.folder.path)
        if done:
            log.info("%d of %d files are done already in %s.", len(done), len(sources), place)
        try:
            return self._files([source for source in sources if source.name not in done])
        except KeyboardInterrupt:
            log.info("%d of %d files are done in %s. The same command goes on.", len(done), len(sources), place)
            raise

    def _files(self, left: Sequence[Source]) -> list[str]:
        errors = self.images([source for source in left if not (source.is_video or source.frames)])
        for source in left:
            if source.frames:
                self.frame_files(source)
            elif source.is_video or isinstance(errors.get(source), SeveralFrames):
                errors.pop(source, None)
                try:
                    frames = started(read_frames(source.path, self.predictor.repairs_nan))
                except UserError as error:
                    errors[source] = error
                else:
                    self.sequence(source, frames)
        return sorted([*map(str, errors.values()), *(done.fault for done in self.folder.done.values() if done.fault)])

    def images(self, sources: Sequence[Source]) -> dict[Source, UserError]:
        errors: dict[Source, UserError] = {}

        def work(chunk: list[Source]) -> list[tuple[Source, Any]]:
            images = {}
            for source in chunk:
                try:
                    images[source] = read_image(source.path, self.predictor.repairs_nan)
                except UserError as error:
                    errors[source] = error.with_traceback(None)  # A traceback would keep the pixels in memory.
            predictions = self.predictor.predict(list(images.values()))
            for (source, image), prediction in zip(images.items(), predictions, strict=True):
                self.files.write_pictures(self.folder.path, source.stem, image, prediction, self.overlays)
            return list(zip(images, predictions, strict=True))

        with closing(in_order(work, sources, min(len(sources), MAX_WORKERS), self.chunk_size)) as results:
            for source, prediction in results:
                self.folder.add(*self.files.entries(Origin(source.name), prediction))
                self.folder.commit(source)
        return errors

    def _tracked(self, frames: Iterable[Frame], live: bool = False) -> Generator[tuple[Frame, Tracked]]:
        """Each frame with its result. Live frames are not read ahead, so that none waits."""
        sequence = follower(self.predictor, self.files.min_score)

        def work(chunk: list[Frame]) -> list[tuple[Frame, Any]]:
            return list(zip(chunk, sequence.observe([frame.pixels for frame in chunk]), strict=True))

        observed = (
            (work([frame])[0] for frame in frames) if live else in_order(work, frames, MAX_WORKERS, self.chunk_size)
        )
        with closing(observed):
            for frame, seen in observed:
                yield frame, sequence.follow(frame, seen)

    def frame_files(self, source: Source) -> None:
        """A sequence of images, each with its own pictures. One that cannot be read is left out, and is a fault."""
        faults = []

        def readable() -> Iterator[Frame]:
            for number, file in enumerate(source.frames):
                try:
                    yield Frame(read_image(file.path, self.predictor.repairs_nan), number, None)
                except UserError as error:
                    faults.append(str(error))

        with closing(self._tracked(readable())) as results:
            for frame, (number, _, found, tracks) in results:
                file = source.frames[number]
                self.files.write_pictures(self.folder.path, file.stem, frame.pixels, found, self.overlays, tracks)
                self.folder.add(*self.files.entries(Origin(file.name, number), found, tracks))
        self.folder.commit(source, "\n".join(faults) or None)

    def sequence(self, source: Source, frames: Iterator[Frame], live: bool = False) -> None:
        """There must be a first frame. A sequence that fails later is done as far as it goes, and keeps its fault."""
        fault = None

        def readable() -> Iterator[Frame]:
            nonlocal fault
            try:
                yield from frames
            except UserError as error:
                fault = str(error)

        with ExitStack() as stack:
            if self.overlays:
                from faintsight.core.video import video_writer  # Images need not wait for FFmpeg to load.

                append = stack.enter_context(video_writer(self.folder.path / "overlays" / f"{source.stem}.mp4"))
            for frame, (number, time, found, tracks) in stack.enter_context(closing(self._tracked(readable(), live))):
                self.folder.add(*self.files.entries(Origin(source.name, number, time, is_file=False), found, tracks))
                if live:
                    self.folder.flush()
                if self.overlays:
                    append(self.files.overlay(frame.pixels, found, tracks), time)
        self.folder.commit(source, fault)

    def live(self, source: Source, stream: Stream, frames: Iterator[Frame]) -> list[str]:
        """Write a stream's rows as they come, until it is lost or the user stops it. Give its fault, if any."""
        log.info("Writing the tracks of %s to %s. Ctrl-C ends it.", source.name, shell_path(self.folder.path))
        with _on_stop_signal(stream.stop):
            self.sequence(source, frames, live=True)
        self.folder.facts["dropped_frames"] = stream.dropped
        log.info("Frames dropped because the model was busy: %d.", stream.dropped)
        return [fault] if (fault := self.folder.done[source.name].fault) else []


def started(frames: Iterator[Frame]) -> Iterator[Frame]:
    """The same frames, with the first one read, so that a source without any fails here."""
    return chain([next(frames)], frames)


@contextmanager
def _on_stop_signal(stop: Callable[[], None]) -> Iterator[None]:
    """Have the first Ctrl-C or SIGTERM call `stop`, so that no row or video is cut short. A second acts as ever."""
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if is_main}

    def restore() -> None:
        for number, handler in earlier.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        restore()
        stop()

    for number in earlier:
        signal.signal(number, handle)
    try:
        yield
    finally:
        restore()
