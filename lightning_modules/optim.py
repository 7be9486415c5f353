"""The optimiser and its schedule: the config's `optim` section."""

import math
from collections.abc import Callable
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, field_validator
from torch import nn

from faintsight.core.errors import UserError, suggest
from faintsight.core.settings import Fraction, ProperFraction, Settings
from faintsight.lightning_modules.muon import Muon

_ADAMS = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "muon": Muon}


class OptimSettings(Settings):
    """Biases and norms do not decay. The learning rate warms up linearly, then follows a cosine."""

    # adam, adamw, muon, sgd or a name of timm.optim; or a class that takes parameter groups and `lr`
    name: str | Callable[..., Any] = "adamw"
    lr: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.0
    momentum: ProperFraction = 0.9  # also Adam's first beta
    warmup: Fraction = 0.0  # share of the updates over which the rate rises
    final_lr: Fraction = 1.0  # where the cosine ends, as a share of `lr`
    fixed_norm: ProperFraction = 0.0  # last share of the updates in which BatchNorm uses its running statistics
    ema: ProperFraction = 0.0  # decay of the averaged weights; 0 scores the raw ones

    @field_validator("name")
    @classmethod
    def _is_known(cls, name: Any) -> Any:
        if isinstance(name, str) and name not in (*_ADAMS, "sgd"):
            from timm.optim import list_optimizers

            known = {*_ADAMS, *map(str, list_optimizers(exclude_filters=["bnb*", "fused*"]))}
            if name.removeprefix("lookahead_") not in known:
                raise UserError(f"There is no optim.name={name}. {suggest(name, known)}")
        return name

    def build(self, parameters: list[nn.Parameter], fused: bool | None = None) -> torch.optim.Optimizer:
        groups = [
            {"params": [p for p in parameters if p.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        if not isinstance(self.name, str):
            if not isinstance(optimiser := self.name(groups, lr=self.lr), torch.optim.Optimizer):
                raise UserError(f"optim._target_ made a {type(optimiser).__name__}. Name a torch.optim.Optimizer.")
            return optimiser
        # These four are built here because timm's differ in their updates or state, which stored runs hold.
        if self.name == "sgd":
            return torch.optim.SGD(groups, self.lr, self.momentum, fused=fused)
        if self.name in _ADAMS:
            return _ADAMS[self.name](groups, self.lr, (self.momentum, 0.999), fused=fused)
        import timm.optim

        return timm.optim.create_optimizer_v2(groups, self.name, self.lr, momentum=self.momentum)

    def factor(self, update: int, updates: int) -> float:
        """The share of the learning rate at an update."""
        cosine = (1 + math.cos(math.pi * update / updates)) / 2
        return min(1.0, (update + 1) / max(self.warmup * updates, 1)) * (self.final_lr + (1 - self.final_lr) * cosine)
