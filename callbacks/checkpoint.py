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


class RollingCheckpoint(Checkpoint):
    """Saves between epochs, from where a run resumes exactly. Very short epochs are passed over."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.not_before = 0.0

    def on_save_checkpoint(self, trainer: pl.Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        """Mark the epoch as over. Lightning does that after saving, so a resumed loader would read it again."""
        for counts in checkpoint["loops"]["fit_loop"]["epoch_progress"].values():
            counts["completed"] = counts["processed"]

    def on_train_start(self, trainer: pl.Trainer, pl_module: Any) -> None:
        # Under `max_steps`, Lightning takes every checkpoint for one from the middle of an epoch.
        trainer.fit_loop.epoch_loop.restarting = False

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        started, last = time.monotonic(), trainer.global_step >= pl_module.total_updates or trainer.should_stop
        if not trainer.strategy.broadcast(last or started >= self.not_before):
            return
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
