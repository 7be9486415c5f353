"""Which rank this process is. Only rank zero writes."""

import functools
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from faintsight.core.errors import UserError

TIMEOUT = timedelta(minutes=10)  # of a collective, after which a rank counts as lost


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def is_rank_zero() -> bool:
    return rank() == 0


@functools.cache
def patient_group() -> Any:
    """All ranks, without the time-out: rank zero may wait for as long as another job trains a shared teacher."""
    return dist.new_group(backend="gloo", timeout=timedelta(days=7))


def on_rank_zero[T](action: Callable[[], T]) -> T:
    """Run an action on rank zero, and give every rank its result or its UserError."""
    if not dist.is_initialized():
        return action()
    shared: list[Any] = [None, None]
    group = patient_group()
    if is_rank_zero():
        try:
            shared[0] = action()
        except UserError as error:
            shared[1] = str(error)
    dist.broadcast_object_list(shared, 0, group)
    if shared[1]:
        raise UserError(shared[1])
    result: T = shared[0]
    return result


def average_gradients(parameters: Sequence[torch.Tensor]) -> None:
    """Over all ranks, in one exchange. A gradient that a rank lacks counts as zero."""
    if world_size() > 1:
        for parameter in parameters:
            parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        gradients: list[Any] = [parameter.grad for parameter in parameters]
        dist.all_reduce(joined := torch.cat([own.flatten() for own in gradients]).div_(world_size()))
        parts = joined.split([own.numel() for own in gradients])
        torch._foreach_copy_(gradients, [part.view(own.shape) for part, own in zip(parts, gradients, strict=True)])
