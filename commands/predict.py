"""Predict images and videos, and write masks or boxes with overlays."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from faintsight.commands.config.schema import WeightsConfig
from faintsight.commands.networks import trained_predictor
from faintsight.commands.outputs import check_output, claim_output
from faintsight.core.errors import UserError, log
from faintsight.core.host import keep_freed_memory
from faintsight.core.images import read_image
from faintsight.core.terminal import shell_path
from faintsight.datamodules.sources import Source, Video, find_sources
from faintsight.models import SHIPPED
from faintsight.models.predictor import Predictor
from faintsight.reporting.predictions import FILES, PredictionFiles, Recorder
from faintsight.reporting.video import video_writer

T = TypeVar("T")
MAX_WORKERS = 8
GPU_CHUNK = 16


class Config(WeightsConfig):
    source: Path
    overlays: bool


class Pipeline:
    """Workers that each read, predict and write. On a CPU that is faster than all cores on one small image."""

    def __init__(
        self, predictor: Predictor[Any], files: PredictionFiles, record: Recorder, overlays: bool, workers: int
    ) -> None:
        self.predictor, self.files, self.record, self.overlays, self.workers = (
            predictor,
            files,
            record,
            overlays,
            workers,
        )
        self.faults: list[str] = []
        self.done = 0

    def in_order(self, work: Callable[[list[T]], list[Any]], items: Iterable[T]) -> Iterator[Any]:
        """The results of `work` on chunks of the items, with only a few chunks in memory."""
        remaining, size = iter(items), 1 if self.predictor.device.type == "cpu" else GPU_CHUNK
        threads = torch.get_num_threads()
        pending: deque[Any] = deque()
        share = partial(torch.set_num_threads, max(threads // self.workers, 1))
        with ExitStack() as stack:
            stack.callback(torch.set_num_threads, threads)
            pool = stack.enter_context(ThreadPoolExecutor(self.workers, initializer=share))
            while (chunk := list(islice(remaining, size))) or pending:
                pending.extend([pool.submit(work, chunk)] if chunk else [])
                if len(pending) > 2 * self.workers or not chunk:
                    yield from pending.popleft().result()

    def images(self, sources: list[Source]) -> None:
        def work(chunk: list[Source]) -> list[tuple[Source, Any]]:
            images = {}
            for source in chunk:
                try:
                    images[source] = read_image(source.path)
                except UserError as error:
                    self.faults.append(str(error))
            predictions = self.predictor.predict(list(images.values()))
            for (source, image), prediction in zip(images.items(), predictions, strict=True):
                self.files.write_pictures(source.stem, image, prediction, self.overlays)
            return list(zip(images, predictions, strict=True))

        for source, prediction in self.in_order(work, sources):
            self.record(source.name, None, prediction)
            self.done += 1

    def video(self, source: Source) -> None:
        def work(frames: list[np.ndarray]) -> list[tuple[Any, np.ndarray | None]]:
            pairs = zip(frames, self.predictor.predict(frames), strict=True)
            return [(found, self.files.overlay(frame, found) if self.overlays else None) for frame, found in pairs]

        video, path = Video(source.path), self.files.folder / "overlays" / f"{source.stem}.mp4"
        with video_writer(path, video.fps) if self.overlays else nullcontext(id) as append:
            for number, (prediction, overlay) in enumerate(self.in_order(work, video.frames())):
                self.record(source.name, number, prediction)
                append(overlay)
                self.done += 1
        self.faults += filter(None, [video.fault])


def run(cfg: Config) -> None:
    sources = find_sources(cfg.source)
    check_output(cfg)
    if not cfg.checkpoint:
        if cfg.task == "fog":
            raise UserError(f"No detector comes with Faintsight. For experiment={cfg.experiment}, give checkpoint=RUN.")
        log.info("Using the infrared model that comes with Faintsight. For your own, give checkpoint=RUN.")
    predictor = trained_predictor(cfg.model_copy(update={"checkpoint": cfg.checkpoint or SHIPPED}), cfg.trainer.device)
    files = FILES[predictor.card.task](claim_output(cfg), predictor.card)
    images, videos = (
        [source for source in sources if not source.is_video],
        [source for source in sources if source.is_video],
    )
    workers = min(torch.get_num_threads(), MAX_WORKERS if videos else len(images), MAX_WORKERS)
    keep_freed_memory()
    with files.tables() as record:
        pipeline = Pipeline(predictor, files, record, cfg.overlays, workers)
        pipeline.images(images)
        for video in videos:
            try:
                pipeline.video(video)
            except UserError as error:
                pipeline.faults.append(str(error))
    log.info("Images: %d. Found %s: %d.\nFiles: %s", pipeline.done, files.found, files.count, shell_path(files.folder))
    if pipeline.faults:
        raise UserError("\n".join(sorted(pipeline.faults)))
