"""What every training method shares: the optimiser and its schedule, logged losses, and what a checkpoint holds."""

import math
import os
from collections.abc import Mapping
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins import TorchSyncBatchNorm
from pytorch_lightning.trainer.states import TrainerFn
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from faintsight.callbacks.ema import EMA
from faintsight.callbacks.fixed_norm import FixedBatchNorm
from faintsight.callbacks.loss_log import LossLog
from faintsight.core.batches import RequiredViews
from faintsight.core.errors import UserError
from faintsight.lightning_modules.evaluation import EvaluationModule
from faintsight.lightning_modules.optim import OptimSettings
from faintsight.models.losses import Loss
from faintsight.models.predictor import Predictor
from faintsight.models.weights import CARD_KEY, INFERENCE_WEIGHTS, save_weights

_ENDLESS = 1 << 40


class Teacher(NamedTuple):
    """A detector that a method needs before it starts. It is trained as a supervised run like the student's."""

    name: str
    length: float  # of its training, as a share of the student's
    model: Mapping[str, Any]  # the network's arguments that differ from the student's
    clear: bool  # whether it learns on the clear images
    scale: int = 1  # of its input, against the student's
    validated: bool = True
    starts_from: str | None = None  # an earlier teacher's name; by default it starts as the student would


class TimmSyncBatchNorm(TorchSyncBatchNorm):
    """torch's converter drops the activation that timm's `BatchNormAct2d` holds. timm's keeps it."""

    def apply(self, model: nn.Module) -> nn.Module:
        from timm.layers import convert_sync_batchnorm

        converted: nn.Module = convert_sync_batchnorm(model)
        return converted.train()

    def revert(self, model: nn.Module) -> nn.Module:
        return model  # In eval mode the layers work on any device, and Lightning's way back drops activations too.


class BaseModule(EvaluationModule):
    """A training method. Subclasses write `training_step`; `global_step` counts the network's updates alone.

    A subclass that overrides another hook calls this class's too.

    Args:
        predictor: the network with its pre- and post-processing, as `create_model` gives it.
        loss: without one, Dice plus focal for infrared targets, and a detector's own losses.
        optim: the keys of the config's `optim` section.

    Attributes:
        views: what a training batch must hold besides its labelled images.
    """

    views = RequiredViews()

    def __init__(
        self,
        predictor: Predictor[Any],
        loss: Loss | None = None,
        optim: OptimSettings | Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(predictor)
        self.loss = loss
        self.optim = optim if isinstance(optim, OptimSettings) else OptimSettings.parse(optim or {}, "optim")
        self.loss_log = LossLog()
        self.ema = EMA(predictor.network, self.optim.ema) if self.optim.ema else None
        self.schedules: list[LambdaLR] = []

    @classmethod
    def config_arguments(cls, config: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The constructor's arguments that come from outside the config's `method` section, and the rest of `loss`."""
        for key in (key for key in ("teachers", "teacher") if config[key]):
            raise UserError(f"Nothing reads the key {key}: {cls.__name__} has no teachers. Leave it out.")
        return {}, config["loss"]

    def required_teachers(self) -> list[Teacher]:
        """The networks to train before this one, in order."""
        return []

    def load_teachers(self, weights: Mapping[str, Mapping[str, Tensor]]) -> None:
        """Take the state dict of each of `required_teachers`, by name. A run that has a checkpoint skips this."""

    def log_losses(self, terms: Mapping[str, Tensor], total: Tensor | None = None) -> Tensor:
        """Log scalars as `train/<name>`, and give the total to descend: by default their sum."""
        total = torch.stack([term.float() for term in terms.values()]).sum() if total is None else total
        self.loss_log.record({**terms, "loss": total}, self.trainer)
        return total

    def save_weights(self, path: str | os.PathLike[str]) -> None:
        """Write the network as a `.safetensors` file that `load` and `checkpoint=` take."""
        save_weights(Path(path), self.predictor.card, self.predictor.network.state_dict())

    # Optimisation

    @cached_property
    def parameter_sets(self) -> list[list[nn.Parameter]]:
        """What the first optimiser trains, in sets whose gradients are clipped apart."""
        return [[parameter for parameter in self.parameters() if parameter.requires_grad]]

    @property
    def batches_per_update(self) -> int:
        return self.trainer.accumulate_grad_batches

    @property
    def updates_per_epoch(self) -> int:
        """Until the training loader is made, an epoch counts as endless."""
        return math.ceil(min(self.trainer.num_training_batches, _ENDLESS) / self.batches_per_update)

    @property
    def total_updates(self) -> int:
        """The run's length."""
        limits = (self.trainer.max_steps, self.updates_per_epoch * (self.trainer.max_epochs or -1), _ENDLESS)
        return int(min(limit for limit in limits if limit >= 0))

    def scheduled(self, optimiser: torch.optim.Optimizer) -> dict[str, Any]:
        """An optimiser with the run's warm-up and cosine, as `configure_optimizers` returns one."""
        self.schedules.append(LambdaLR(optimiser, lambda update: self.optim.factor(update, self.total_updates)))
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": self.schedules[-1], "interval": "step"}}

    def configure_optimizers(self) -> Any:
        # A fused optimiser unscales fp16 gradients inside its step, too late for clipping. None means foreach.
        fused = (self.device.type in ("cpu", "cuda") and self.trainer.precision != "16-mixed") or None
        self.schedules = []
        return self.scheduled(self.optim.build(list(chain(*self.parameter_sets)), fused))

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        """Lightning refuses to clip for a fused optimiser, even in bf16, where nothing is scaled."""
        for parameters in self.parameter_sets:
            clip_gradients(parameters, gradient_clip_val, gradient_clip_algorithm)

    # Hooks

    def configure_callbacks(self) -> list[pl.Callback]:
        fixed_norm = [FixedBatchNorm(self.optim.fixed_norm)] if self.optim.fixed_norm else []
        return [self.loss_log, *fixed_norm, *([self.ema] if self.ema else [])]

    def setup(self, stage: str) -> None:
        if stage != TrainerFn.FITTING:
            return
        if type(getattr(self.trainer.strategy, "_layer_sync", None)) is TorchSyncBatchNorm:
            self.trainer.strategy._layer_sync = TimmSyncBatchNorm()  # type: ignore[attr-defined]
        if hasattr(data := self.trainer.datamodule, "digests"):  # type: ignore[attr-defined]
            self.predictor.card = self.predictor.card.with_trained_images(data.digests("train"))

    def on_train_start(self) -> None:
        """Put the schedules at this update. The run's length is known only now, and may have been extended."""
        for schedule in self.schedules:
            schedule.last_epoch = self.global_step
            for group, lr in zip(schedule.optimizer.param_groups, schedule.base_lrs, strict=True):
                group["lr"] = lr * self.optim.factor(self.global_step, self.total_updates)

    def inference_weights(self) -> dict[str, Tensor]:
        """The network's state as it is scored during training: averaged, where there is an average."""
        return self.predictor.network.state_dict() | (self.ema.average if self.ema else {})

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[CARD_KEY] = self.predictor.card.model_dump_json()
        checkpoint[INFERENCE_WEIGHTS] = self.inference_weights()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self.trainer.state.fn != TrainerFn.FITTING:  # `Trainer.test(ckpt_path=...)` scores what was validated.
            averaged = checkpoint[INFERENCE_WEIGHTS].items()
            checkpoint["state_dict"] |= {f"predictor.graph.network.{name}": tensor for name, tensor in averaged}
        elif self.automatic_optimization:  # Runs of format version 1 counted all updates as manual ones.
            progress = checkpoint["loops"]["fit_loop"]["epoch_loop.automatic_optimization.optim_progress"]
            progress["optimizer"]["step"]["total"] = dict.fromkeys(("ready", "completed"), checkpoint["global_step"])


def clip_gradients(parameters: list[nn.Parameter], limit: float | None, algorithm: str | None) -> None:
    if limit:
        (nn.utils.clip_grad_value_ if algorithm == "value" else nn.utils.clip_grad_norm_)(parameters, limit)
