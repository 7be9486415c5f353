"""From files to results: read, predict and write on several threads, in order, with only a few frames in memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np
import torch

from faintsight.core.errors import UserError
from faintsight.core.frames import Frame, read_frames
from faintsight.core.images import SeveralFrames, read_image
from faintsight.datamodules.sources import Source
from faintsight.models.predictor import Predictor
from faintsight.reporting.prediction_folder import PredictionFolder
from faintsight.reporting.predictions import PredictionFiles

T = TypeVar("T")
MAX_WORKERS = 8
GPU_CHUNK = 16


def in_order(
    work: Callable[[list[T]], list[Any]], items: Iterable[T], workers: int, chunk_size: int
) -> Generator[Any, None, None]:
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
        left = [source for source in sources if source.name not in self.folder.done]
        errors = self.images([source for source in left if not source.is_video])
        for source in left:
            if source.is_video or isinstance(errors.get(source), SeveralFrames):
                errors.pop(source, None)
                frames = read_frames(source.path, self.predictor.repairs_nan)
                try:
                    first = next(frames)
                except UserError as error:
                    errors[source] = error
                else:
                    self.sequence(source, chain([first], frames))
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
                self.folder.add(*self.files.entries(source.name, None, prediction))
                self.folder.commit(source)
        return errors

    def sequence(self, source: Source, frames: Iterator[Frame]) -> None:
        """There must be a first frame. A sequence that fails later is done as far as it goes, and keeps its fault."""
        fault = None

        def readable() -> Iterator[Frame]:
            nonlocal fault
            try:
                yield from frames
            except UserError as error:
                fault = str(error)

        def work(chunk: list[Frame]) -> list[tuple[Frame, Any, np.ndarray | None]]:
            pairs = zip(chunk, self.predictor.predict([frame.pixels for frame in chunk]), strict=True)
            return [
                (frame, found, self.files.overlay(frame.pixels, found) if self.overlays else None)
                for frame, found in pairs
            ]

        with ExitStack() as stack:
            if self.overlays:
                from faintsight.core.video import video_writer  # Images need not wait for FFmpeg to load.

                append = stack.enter_context(video_writer(self.folder.path / "overlays" / f"{source.stem}.mp4"))
            results = stack.enter_context(closing(in_order(work, readable(), MAX_WORKERS, self.chunk_size)))
            for frame, prediction, overlay in results:
                self.folder.add(*self.files.entries(source.name, frame.number, prediction))
                if overlay is not None:
                    append(overlay, frame.time)
        self.folder.commit(source, fault)
