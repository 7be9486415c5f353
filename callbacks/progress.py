"""Progress over the whole run, with the time left."""

import time
from typing import Any

import pytorch_lightning as pl
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from faintsight.callbacks import WARM_UP_STEPS
from faintsight.core.errors import log

LINE_SECONDS = 30
ESTIMATE_AFTER_SECONDS = 5
LONG_SECONDS = 1800


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class RunProgress(pl.Callback):
    """A bar in a terminal; a line now and then in a log file."""

    def __init__(self, objective: str, recipe: str) -> None:
        self.shown_keys, self.recipe = ("train/loss", objective), recipe
        console = Console()
        columns = (BarColumn(24), MofNCompleteColumn(), TextColumn("{task.description}", markup=False))
        self.bar = Progress(*columns, console=console, disable=not console.is_terminal, refresh_per_second=2)
        self.estimated = False
        self.latest: dict[str, float] = {}

    def on_train_start(self, trainer: pl.Trainer, pl_module: Any) -> None:
        self.total, self.first = pl_module.total_updates, trainer.global_step + WARM_UP_STEPS
        self.task = self.bar.add_task("", total=self.total, completed=trainer.global_step)
        self.started = self.printed = time.monotonic()
        log.info("Training for %d updates on %s in %s.", self.total, pl_module.device.type.upper(), trainer.precision)
        self.bar.start()

    def on_train_batch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule, *_: Any) -> None:
        now, step = time.monotonic(), trainer.global_step
        if step <= self.first:
            self.started = now
            return
        left = (now - self.started) / (step - self.first) * (self.total - step)
        self.latest |= {key: float(own) for key, own in trainer.callback_metrics.items() if key in self.shown_keys}
        known = ((key, self.latest.get(key)) for key in self.shown_keys)
        status = ", ".join(
            [f"{duration(left)} left", *(f"{key} {value:.3f}" for key, value in known if value is not None)]
        )
        self.bar.update(self.task, completed=step, description=status)
        if not self.estimated and now - self.started > ESTIMATE_AFTER_SECONDS:
            self.estimated, self.printed = True, -LINE_SECONDS
            if pl_module.device.type == "cpu" and left > LONG_SECONDS and self.recipe != "quick":
                log.warning(
                    "On this CPU, recipe=%s will take about %s. recipe=quick takes minutes.",
                    self.recipe,
                    duration(left),
                )
        if self.bar.disable and now - self.printed > LINE_SECONDS:
            self.printed = now
            log.info("Update %d/%d, %s", step, self.total, status)

    def stop(self, *_: Any) -> None:
        if not self.bar.disable:
            self.bar.stop()

    on_train_end = on_exception = stop  # type: ignore[assignment]
