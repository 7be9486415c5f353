"""An exponential moving average of the weights, which is what gets validated and saved."""

from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, nn


class EMA(pl.Callback):
    """Follows `network`, once per update. The decay starts low, so that short runs are averaged too."""

    def __init__(self, network: nn.Module, decay: float) -> None:
        self.network, self.decay = network, decay
        self.updates = 0
        self.average: dict[str, Tensor] = {}
        self.live: dict[str, Tensor] = {}

    def on_fit_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.live = {name: tensor for name, tensor in self.network.state_dict().items() if tensor.is_floating_point()}
        self.average = {
            name: tensor.clone().copy_(self.average.get(name, tensor)) for name, tensor in self.live.items()
        }

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        if trainer.global_step > self.updates:
            self.updates = trainer.global_step
            decay = min(self.decay, self.updates / (self.updates + 9))
            torch._foreach_lerp_(list(self.average.values()), list(self.live.values()), 1 - decay)

    def swap(self, *_: Any) -> None:
        for name, live in self.live.items():
            held = live.clone()
            live.copy_(self.average[name])
            self.average[name].copy_(held)

    on_validation_start = on_validation_end = on_train_end = swap  # type: ignore[assignment]

    def on_save_checkpoint(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["inference_weights"] = self.network.state_dict() | self.average
        checkpoint["ema_updates"] = self.updates

    def on_load_checkpoint(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        self.updates = checkpoint["ema_updates"]
        self.average = {
            name: tensor for name, tensor in checkpoint["inference_weights"].items() if tensor.is_floating_point()
        }
