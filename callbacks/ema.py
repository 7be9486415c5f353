"""An exponential moving average of the weights, which is what gets validated and saved.

Lightning's WeightAveraging miscounts steps under two optimisers, and swaps in a hook that a resumed, finished fit
never reaches.
"""

from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.trainer.states import TrainerFn
from torch import Tensor, nn

from faintsight.models.weights import INFERENCE_WEIGHTS


class EMA(pl.Callback):
    """Follows `network`, once per update. The decay starts low, so that short runs are averaged too.

    The network holds the average while it is validated, and for good once the fit has ended.
    """

    def __init__(self, network: nn.Module, decay: float) -> None:
        self.network, self.decay = network, decay
        self.updates = 0
        self.average: dict[str, Tensor] = {}
        self.live: dict[str, Tensor] = {}
        self.set_aside: list[Tensor] = []

    def on_fit_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.updates = self.updates if trainer.ckpt_path else trainer.global_step
        self.live = {name: tensor for name, tensor in self.network.state_dict().items() if tensor.is_floating_point()}
        self.average = {
            name: tensor.clone().copy_(self.average.get(name, tensor)) for name, tensor in self.live.items()
        }

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        if trainer.global_step > self.updates:
            self.updates = trainer.global_step
            decay = min(self.decay, self.updates / (self.updates + 9))
            torch._foreach_lerp_(list(self.average.values()), list(self.live.values()), 1 - decay)

    def on_validation_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.state.fn == TrainerFn.FITTING:
            self.set_aside = [tensor.clone() for tensor in self.live.values()]
            torch._foreach_copy_(list(self.live.values()), list(self.average.values()))

    def on_validation_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        """The raw weights come back before any checkpoint is saved, whatever the callbacks' order."""
        if self.set_aside:
            torch._foreach_copy_(list(self.live.values()), self.set_aside)
            self.set_aside = []

    def on_fit_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.network.load_state_dict(self.average, strict=False)
        self.average, self.live = {}, {}

    def on_save_checkpoint(self, trainer: pl.Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["ema_updates"] = self.updates

    def on_load_checkpoint(self, trainer: pl.Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        if trainer.state.fn == TrainerFn.FITTING:
            self.updates, self.average = checkpoint["ema_updates"], checkpoint[INFERENCE_WEIGHTS]
