"""Ending a run with the weights that validated best."""

from typing import Any, Literal

import pytorch_lightning as pl
from pydantic import validate_call
from pytorch_lightning.trainer.states import TrainerFn
from torch import Tensor

from faintsight.core.errors import log


class BestWeights(pl.Callback):
    """Keeps the best weights so far in the run's checkpoint, and loads them when the fit ends. The last compete too."""

    @validate_call
    def __init__(self, monitor: str, mode: Literal["max", "min"] = "max") -> None:
        self.monitor, self.sign = monitor, 1 if mode == "max" else -1
        self.score, self.update = 0.0, 0
        self.weights: dict[str, Tensor] = {}

    def on_train_batch_end(self, trainer: pl.Trainer, pl_module: Any, *_: Any) -> None:
        if trainer.global_step >= pl_module.total_updates:  # Lightning validates a run that is told to stop.
            trainer.check_val_every_n_epoch, trainer.should_stop = 1, True

    def on_validation_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        if trainer.state.fn != TrainerFn.FITTING or trainer.sanity_checking:
            return
        score = float(trainer.callback_metrics[self.monitor])
        if not self.weights or self.sign * score >= self.sign * self.score:
            self.score, self.update = score, trainer.global_step
            self.weights = {name: tensor.to("cpu", copy=True) for name, tensor in pl_module.inference_weights().items()}

    def teardown(self, trainer: pl.Trainer, pl_module: Any, stage: str) -> None:
        if stage == TrainerFn.FITTING and self.weights:
            log.info("Keeping the weights of update %d, with %s %.4f.", self.update, self.monitor, self.score)
            pl_module.predictor.network.load_state_dict(self.weights)

    def state_dict(self) -> dict[str, Any]:
        return {"score": self.score, "update": self.update, "weights": self.weights}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.score, self.update, self.weights = state_dict["score"], state_dict["update"], state_dict["weights"]
