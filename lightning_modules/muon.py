"""Muon (Jordan et al., 2024) for convolutions, with AdamW for all other parameters.

torch's own Muon takes two-dimensional parameters only, one at a time.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

# The published quintic, which takes every singular value to about 1 in five rounds.
COEFFICIENTS, ROUNDS = (3.4445, -4.7750, 2.0315), 5
ADAM_RMS = 0.2  # Updates get the usual size of AdamW's, so that one learning rate serves both.
NARROWEST = 4


def orthogonalised(matrices: Tensor) -> Tensor:
    """(N, A, B) matrices with their singular vectors kept and their singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    first, second, third = COEFFICIENTS
    matrices = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-12)
    for _ in range(ROUNDS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=second, alpha=third), matrices, beta=first)
    return matrices


class Muon(torch.optim.AdamW):
    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None and weight.ndim == 4 and min(weight.shape[:2]) >= NARROWEST:
                    by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                with torch.no_grad(), torch.autocast(weights[0].device.type, enabled=False):
                    self._update(weights, group["lr"], group["betas"][0], group["weight_decay"])
        super().step()
        return loss

    def _update(self, weights: list[Any], lr: float, momentum: float, decay: float) -> None:
        """Step weights of one shape, and clear their gradients, so that AdamW passes them over."""
        for weight in weights:
            if not (state := self.state[weight]):
                state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(weight))  # AdamW loads no state without.
        gradients, averages = [own.grad for own in weights], [self.state[own]["exp_avg"] for own in weights]
        torch._foreach_lerp_(averages, gradients, 1 - momentum)
        updates = orthogonalised(torch.stack(torch._foreach_lerp(gradients, averages, momentum)).flatten(2))
        scale = lr * ADAM_RMS * max(updates.shape[1:]) ** 0.5
        # In the weights' own memory format, one GPU kernel steps them all.
        updates = updates.reshape(-1, *weights[0].shape[1:]).contiguous(memory_format=torch.channels_last)
        torch._foreach_mul_(weights, 1 - lr * decay)
        torch._foreach_sub_(weights, updates.chunk(len(weights)), alpha=scale)
        for weight in weights:
            weight.grad = None
