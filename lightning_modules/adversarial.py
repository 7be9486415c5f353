"""Manual optimisation, for methods in which a discriminator has an optimiser of its own."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from faintsight.core.distributed import average_gradients
from faintsight.core.settings import Settings
from faintsight.lightning_modules.base import BaseModule, clip_gradients


class StepSettings(Settings):
    """The Trainer's arguments that Lightning refuses under manual optimisation, so the module applies them."""

    accumulate_grad_batches: PositiveInt = 1
    gradient_clip_val: NonNegativeFloat | None = None
    gradient_clip_algorithm: Literal["norm", "value"] = "norm"


def _parameters(optimiser: torch.optim.Optimizer) -> list[nn.Parameter]:
    return [parameter for group in optimiser.param_groups for parameter in group["params"]]


class AdversarialModule(BaseModule):
    """A `training_step` calls `step_discriminator`, then `step_network`. The first optimiser is the network's.

    Ranks exchange each gradient once in an update. DDP would exchange all of them after every backward pass.

    Args:
        steps: the keys of StepSettings.
    """

    def __init__(self, *arguments: Any, steps: Mapping[str, Any] | None = None, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.automatic_optimization = False
        self.steps = StepSettings.parse(steps or {}, "trainer")

    @property
    def batches_per_update(self) -> int:
        return self.steps.accumulate_grad_batches

    def scheduled_adam(self, discriminator: nn.Module, lr: float) -> dict[str, Any]:
        """The second optimiser: Adam with the short momentum that is usual for GANs, on the run's schedule."""
        return self.scheduled(torch.optim.Adam(discriminator.parameters(), lr, (0.5, 0.999)))

    def step_discriminator(self, loss: Tensor, batch_idx: int) -> None:
        """Steps past Lightning's wrapper, which would count the step and change the fp16 scale in mid-update."""
        if self._accumulate(loss, batch_idx):
            optimiser, scaler = self.trainer.optimizers[1], self.trainer.scaler or torch.GradScaler(enabled=False)
            parameters = _parameters(optimiser)
            average_gradients(parameters)
            scaler.unscale_(optimiser)
            clip_gradients(parameters, self.steps.gradient_clip_val, self.steps.gradient_clip_algorithm)
            scaler.step(optimiser)
            optimiser.zero_grad()

    def step_network(self, loss: Tensor, batch_idx: int) -> None:
        if self._accumulate(loss, batch_idx):
            optimisers: Any = self.optimizers()
            optimiser = optimisers[0] if isinstance(optimisers, list) else optimisers
            average_gradients(_parameters(optimiser))
            optimiser.step()
            optimiser.optimizer.zero_grad()
            for schedule in self.schedules:
                schedule.step()

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        """Clipping happens here because fp16 gradients are unscaled only now."""
        self.configure_gradient_clipping(optimizer, self.steps.gradient_clip_val, self.steps.gradient_clip_algorithm)

    def _accumulate(self, loss: Tensor, batch_idx: int) -> bool:
        """Add this batch's share of the gradient, and tell whether it is the last batch of its update."""
        first = batch_idx - batch_idx % self.batches_per_update
        count = int(min(self.batches_per_update, self.trainer.num_training_batches - first))
        without_traffic = getattr(self.trainer.strategy, "block_backward_sync", nullcontext)
        with torch.autocast(self.device.type, enabled=False), without_traffic():
            self.manual_backward(loss / count)
        return batch_idx + 1 == first + count
