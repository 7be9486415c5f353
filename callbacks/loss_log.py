"""Logging loss terms without making each step wait for the device."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from faintsight.core.errors import UserError


class LossLog(pl.Callback):
    """Logs each term's mean over `log_every_n_steps` updates and all ranks, and stops at one that is not finite."""

    def __init__(self) -> None:
        self.window: dict[str, list[Tensor]] = defaultdict(list)
        self.lr, self.recorded_at = 0.0, 0

    def record(self, terms: Mapping[str, Tensor], trainer: pl.Trainer) -> None:
        for name, term in terms.items():
            self.window[name].append(term.detach().float())
        self.lr, self.recorded_at = trainer.optimizers[0].param_groups[0]["lr"], trainer.global_step

    def on_train_batch_end(self, trainer: Any, pl_module: Any, *_: Any) -> None:
        step = trainer.global_step
        due = step % max(trainer.log_every_n_steps, 1) == 0 or step == pl_module.total_updates or trainer.is_last_batch
        if self.window and step > self.recorded_at and due:
            self.flush(trainer, pl_module)

    def flush(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        names, window, self.window = list(self.window), self.window, defaultdict(list)
        steps = torch.cat([torch.stack(window[name]) for name in names])
        on_host = torch.as_tensor(trainer.strategy.reduce(steps, reduce_op="mean")).cpu()
        values = dict(zip(names, on_host.split([len(window[name]) for name in names]), strict=True))
        if not on_host.isfinite().all():
            # The first term to fail is the cause: it spoils the weights, and with them all the others.
            name = min(names, key=lambda name: int(values[name].isfinite().cumprod(0).sum()) - len(values[name]))
            raise UserError(
                f"The loss term '{name}' became {values[name][~values[name].isfinite()][0].item()} by update "
                f"{trainer.global_step}. Training stopped, and the last good checkpoint is kept.\n"
                "Start again with a lower optim.lr, or with trainer.precision=32."
            )
        row = {f"train/{name}": own.mean().item() for name, own in values.items()}
        # Lightning would pass these on by its own count of steps, which under manual optimisation counts batches.
        pl_module.log_dict(row, logger=False)
        for logger in trainer.loggers:
            logger.log_metrics(row | {"lr": self.lr, "epoch": trainer.current_epoch}, trainer.global_step)
