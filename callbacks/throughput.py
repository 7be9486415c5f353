"""Images per second, the share of time spent waiting for data, and peak memory."""

import resource
import sys
import time
from typing import Any

import pytorch_lightning as pl
import torch

from faintsight.callbacks import WARM_UP_STEPS
from faintsight.core.errors import log


def peak_memory_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)


class Throughput(pl.Callback):
    """Times training steps and the gaps between them. Validation and checkpoints are left out."""

    def __init__(self, batch_size: int) -> None:
        self.batch_size = batch_size
        self.images, self.working, self.waiting = 0, 0.0, 0.0
        self.mark, self.warm = time.perf_counter(), False

    def lap(self, *_: Any) -> float:
        before, self.mark = self.mark, time.perf_counter()
        return self.mark - before

    on_train_epoch_start = on_validation_end = lap  # type: ignore[assignment]

    def on_train_batch_start(self, trainer: pl.Trainer, *_: Any) -> None:
        if self.images == WARM_UP_STEPS * self.batch_size * trainer.world_size and not self.warm:
            self.images, self.working, self.waiting, self.warm = 0, 0.0, 0.0, True
        self.waiting += self.lap()

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        self.working += self.lap()
        self.images += self.batch_size * trainer.world_size

    def on_train_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        if self.images:
            seconds = self.working + self.waiting
            row = {
                "images_per_second": self.images / seconds,
                "data_wait": self.waiting / seconds,
                "peak_memory_mb": peak_memory_mb(),
            }
            if pl_module.device.type == "cuda":
                row["peak_gpu_memory_mb"] = torch.cuda.max_memory_allocated(pl_module.device) / (1 << 20)
            log.info(
                "%.1f images a second, %.0f%% of the time waiting for data, %.0f MB at the peak.",
                row["images_per_second"],
                100 * row["data_wait"],
                row["peak_memory_mb"],
            )
            for logger in trainer.loggers:
                logger.log_metrics({f"speed/{name}": value for name, value in row.items()}, trainer.global_step)
