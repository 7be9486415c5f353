"""Which rank this process is. Only rank zero writes."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch.distributed as dist

from faintsight.core.errors import UserError

T = TypeVar("T")


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def is_rank_zero() -> bool:
    return rank() == 0


def on_rank_zero(action: Callable[[], T]) -> T:
    """Run an action on rank zero, and give every rank its result or its UserError."""
    if not dist.is_initialized():
        return action()
    shared: list[Any] = [None, None]
    if is_rank_zero():
        try:
            shared[0] = action()
        except UserError as error:
            shared[1] = str(error)
    dist.broadcast_object_list(shared, 0)
    if shared[1]:
        raise UserError(shared[1])
    result: T = shared[0]
    return result
