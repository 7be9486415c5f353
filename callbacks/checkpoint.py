"""One rolling checkpoint that is always whole and always finite."""

import os
import time
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins import TorchCheckpointIO

from faintsight.core.errors import UserError
from faintsight.core.files import atomic

MAX_SHARE_OF_TIME = 0.02


class AtomicIO(TorchCheckpointIO):
    """Writes beside the target and renames. Lightning's own goes through another file system."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with atomic(Path(path)) as partial, partial.open("wb") as stream:
            try:
                torch.save(checkpoint, stream)
            except RuntimeError as error:  # torch hides a failed write behind an error of its own.
                raise error.__context__ if isinstance(error.__context__, OSError) else error from None
            stream.flush()
            os.fsync(stream.fileno())


class TimeLimitReached(Exception):
    """The run is saved, and not finished."""


class RollingCheckpoint(Checkpoint):
    """Saves between epochs, from where a run resumes exactly. Very short epochs are passed over.

    Args:
        deadline: a `time.monotonic`. The first update after it is saved, even within an epoch, and ends the fit with
            TimeLimitReached. Lightning's own `max_time` would end it as if the run were finished.
    """

    def __init__(self, path: Path, deadline: float | None = None) -> None:
        self.path, self.deadline = path, deadline
        self.not_before, self.updates, self.out_of_time = 0.0, 0, False
        self.stopped_at_length: list[int | None] | None = None

    def on_save_checkpoint(self, trainer: pl.Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        """Mark an epoch as over. Lightning does that after saving, so a resumed loader would read it again."""
        for counts in checkpoint["loops"]["fit_loop"]["epoch_progress"].values():
            counts["completed"] = counts["processed"]
        checkpoint["stopped_at_length"] = [trainer.max_steps, trainer.max_epochs] if trainer.should_stop else None

    def on_load_checkpoint(self, trainer: pl.Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        self.stopped_at_length = checkpoint.get("stopped_at_length")

    def on_train_start(self, trainer: pl.Trainer, pl_module: Any) -> None:
        self.updates = trainer.global_step
        # Under `max_steps`, Lightning takes every checkpoint for one from the middle of an epoch.
        trainer.fit_loop.epoch_loop.restarting &= trainer.fit_loop.restarted_mid_epoch
        # A run that stopped early stays stopped, unless it has been made longer.
        trainer.should_stop = self.stopped_at_length == [trainer.max_steps, trainer.max_epochs]

    def on_train_batch_end(self, trainer: pl.Trainer, pl_module: Any, *_: Any) -> None:
        if self.deadline is not None and self.updates < trainer.global_step < pl_module.total_updates:
            self.updates = trainer.global_step
            self.out_of_time = trainer.strategy.broadcast(time.monotonic() > self.deadline)
            if self.out_of_time and not trainer.is_last_batch:
                self._save(trainer, pl_module)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        last = trainer.global_step >= pl_module.total_updates or trainer.should_stop or self.out_of_time
        if trainer.strategy.broadcast(last or time.monotonic() >= self.not_before):
            self._save(trainer, pl_module)

    def _save(self, trainer: pl.Trainer, pl_module: Any) -> None:
        started = time.monotonic()
        finite = torch.stack([tensor.isfinite().all() for tensor in pl_module.state_dict().values()]).all()
        if not trainer.strategy.reduce_boolean_decision(bool(finite)):
            raise UserError(
                f"The weights became non-finite by update {trainer.global_step}. Training stopped, and the last good "
                "checkpoint is kept.\nStart again with a lower optim.lr, or with trainer.precision=32."
            )
        for logger in trainer.loggers:
            logger.save()
        trainer.save_checkpoint(self.path, weights_only=False)
        self.not_before = started + (time.monotonic() - started) / MAX_SHARE_OF_TIME
        if self.out_of_time:
            raise TimeLimitReached
