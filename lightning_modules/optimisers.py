"""The optimiser and its schedule."""

import math
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import nn

from faintsight.core.settings import Fraction, ProperFraction, Settings
from faintsight.lightning_modules.muon import Muon


class OptimSettings(Settings):
    name: Literal["adam", "adamw", "muon", "sgd"]
    lr: PositiveFloat
    weight_decay: NonNegativeFloat = 0.0
    momentum: ProperFraction = 0.9
    warmup: Fraction = 0.0  # share of the updates over which the rate rises
    final_lr: Fraction = 1.0  # where the cosine ends, as a share of `lr`
    fixed_norm: ProperFraction = 0.0  # last share of the updates in which BatchNorm uses its running statistics
    ema: ProperFraction = 0.0  # decay of the averaged weights; 0 scores the raw ones

    def build(self, parameters: list[nn.Parameter], fused: bool) -> torch.optim.Optimizer:
        groups = [
            {"params": [p for p in parameters if p.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        if self.name == "sgd":
            return torch.optim.SGD(groups, self.lr, self.momentum, fused=fused)
        adam = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "muon": Muon}[self.name]
        return adam(groups, self.lr, (self.momentum, 0.999), fused=fused)

    def factor(self, update: int, updates: int) -> float:
        """The share of the learning rate at an update. It has no state, so a resumed run needs none."""
        cosine = (1 + math.cos(math.pi * update / updates)) / 2
        return min(1.0, (update + 1) / max(self.warmup * updates, 1)) * (self.final_lr + (1 - self.final_lr) * cosine)


class StepSettings(Settings):
    """The Trainer's keys that Lightning refuses under manual optimisation, so the module applies them."""

    accumulate_grad_batches: PositiveInt = 1
    gradient_clip_val: NonNegativeFloat | None = None
    gradient_clip_algorithm: Literal["norm", "value"] = "norm"
