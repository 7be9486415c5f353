"""What an update is, for both tasks: accumulate, clip, step, log, and stop at a non-finite loss."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from itertools import chain
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torchmetrics import Metric

from faintsight.core.batches import EvalBatch
from faintsight.core.errors import UserError
from faintsight.lightning_modules.optimisers import OptimSettings, StepSettings
from faintsight.metrics.per_image import scalars
from faintsight.models.predictor import Predictor
from faintsight.models.weights import CARD_KEY


class Training(pl.LightningModule, ABC):
    """Trains a predictor's network. `global_step` counts that network's updates and nothing else."""

    metric: Metric

    def __init__(self, predictor: Predictor[Any], metric: Metric, optim: OptimSettings, steps: StepSettings) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.predictor, self.optim, self.steps = predictor, optim, steps
        self.__dict__["metric"] = metric  # Not a submodule: its records stay on the host.
        self.term_names: list[str] = []
        self.unread: list[Tensor] = []
        self.accumulated = 1
        self.stepping, self.norms_fixed = True, False

    @abstractmethod
    def losses(self, batch: Any) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss to descend, and the scalars to log by name."""

    def learners(self) -> list[nn.Module]:
        """The networks that the first optimiser trains."""
        return [self.predictor]

    @cached_property
    def parameter_sets(self) -> list[list[nn.Parameter]]:
        """Each is clipped on its own, or a teacher's gradient would decide how hard the student's is clipped."""
        return [[own for own in network.parameters() if own.requires_grad] for network in self.learners()]

    @property
    def total_updates(self) -> int:
        trainer = self.trainer
        per_epoch = math.ceil(trainer.num_training_batches / self.steps.accumulate_grad_batches)
        limits = (trainer.max_steps, per_epoch * (trainer.max_epochs or -1))
        return int(min(limit for limit in limits if limit >= 0))

    def configure_optimizers(self) -> Any:
        # A fused optimiser unscales fp16 gradients inside its step, too late for clipping.
        fused = self.device.type in ("cpu", "cuda") and self.trainer.precision != "16-mixed"
        return [self.optim.build(list(chain(*self.parameter_sets)), fused)]

    def training_step(self, batch: Any, batch_idx: int) -> None:
        every, batches = self.steps.accumulate_grad_batches, self.trainer.num_training_batches
        self.accumulated = int(min(every, batches - batch_idx // every * every))
        self.stepping = (batch_idx + 1) % every == 0 or batch_idx + 1 == batches
        if self.global_step >= (1 - self.optim.fixed_norm) * self.total_updates:
            self.fix_norms()
        loss, terms = self.losses(batch)
        self.accumulate(loss)
        self.term_names = [*terms, "loss"]
        self.unread.append(torch.stack([term.detach().float() for term in (*terms.values(), loss)]))
        if self.stepping:
            optimisers: Any = self.optimizers()
            optimiser = optimisers[0] if isinstance(optimisers, list) else optimisers
            self.schedule(optimiser.optimizer, self.optim.lr)
            optimiser.step()
            optimiser.optimizer.zero_grad()
        last = batch_idx + 1 == batches or self.global_step == self.total_updates
        if self.stepping and (last or self.global_step % self.trainer.log_every_n_steps == 0):  # type: ignore[attr-defined]
            self.read_terms()

    def fix_norms(self) -> None:
        """Train on as the network will be run. The statistics of a few crops are far from those of the dataset."""
        if not self.norms_fixed:
            self.share_buffers()
            for module in self.predictor.modules():
                if isinstance(module, nn.BatchNorm2d | nn.SyncBatchNorm):
                    module.eval()
        self.norms_fixed = True

    def accumulate(self, loss: Tensor) -> None:
        with torch.autocast(self.device.type, enabled=False):
            self.manual_backward(loss / self.accumulated)

    def schedule(self, optimiser: torch.optim.Optimizer, lr: float) -> None:
        for group in optimiser.param_groups:
            group["lr"] = lr * self.optim.factor(self.global_step, self.total_updates)

    def clip(self, parameters: list[nn.Parameter]) -> None:
        if limit := self.steps.gradient_clip_val:
            by_norm = self.steps.gradient_clip_algorithm == "norm"
            (nn.utils.clip_grad_norm_ if by_norm else nn.utils.clip_grad_value_)(parameters, limit)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        """Clipping happens here because fp16 gradients are unscaled only now."""
        for parameters in self.parameter_sets:
            self.clip(parameters)

    def read_terms(self) -> None:
        """Bring the last steps' terms to the host in one go, so that no step waits for the device."""
        values = torch.as_tensor(self.trainer.strategy.reduce(torch.stack(self.unread), reduce_op="mean")).cpu()
        self.unread.clear()
        if len(broken := (~values.isfinite()).nonzero()):
            raise UserError(
                f"The loss term '{self.term_names[broken[0, 1]]}' became {values[tuple(broken[0])].item()} by update "
                f"{self.global_step}. Training stopped, and the last good checkpoint is kept.\n"
                "Start again with a lower optim.lr, or with trainer.precision=32."
            )
        row = {f"train/{name}": value for name, value in zip(self.term_names, values.mean(0).tolist(), strict=True)}
        self.publish({**row, "lr": self.trainer.optimizers[0].param_groups[0]["lr"], "epoch": self.current_epoch})

    def publish(self, row: Mapping[str, float]) -> None:
        for logger in self.loggers:
            logger.log_metrics(dict(row), self.global_step)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return (
            batch if isinstance(batch, EvalBatch) else super().transfer_batch_to_device(batch, device, dataloader_idx)
        )

    def share_buffers(self) -> None:
        """Each rank has its own BatchNorm statistics. Scores and weights take the first rank's."""
        if self.trainer.world_size > 1:
            for buffer in self.predictor.buffers():
                torch.distributed.broadcast(buffer, 0)

    def on_validation_start(self) -> None:
        self.share_buffers()
        self.metric.reset()

    def validation_step(self, batch: EvalBatch, batch_idx: int) -> None:
        with torch.compiler.set_stance("force_eager"):  # Or each frame size would be compiled anew.
            self.metric.update(batch.ids, self.predictor.predict(batch.images), batch.truths)

    def on_validation_epoch_end(self) -> None:
        if not self.trainer.sanity_checking:
            self.publish(scalars(self.metric.compute(), "val"))

    def on_train_end(self) -> None:
        self.share_buffers()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[CARD_KEY] = self.predictor.card.model_dump_json()
        checkpoint.setdefault("inference_weights", self.predictor.network.state_dict())
