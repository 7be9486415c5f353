"""What a loss is, for both tasks."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, nn

from faintsight.core.errors import UserError

# Takes a network's output and a batch's targets, and returns a scalar, or scalar terms by name that are summed.
Loss = Callable[[Any, Any], Tensor | Mapping[str, Tensor]]


class ScheduledLoss(nn.Module):
    """A loss that changes during training.

    Attributes:
        progress: the share of the run's updates that is done. `method=supervised` sets it before each step.
    """

    progress = 1.0


def describe(value: Any) -> str:
    """What a part returned, for an error message."""
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of {', '.join(map(describe, value))}"
    return f"a tensor of shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"


def named_terms(loss: Loss, outputs: Any, targets: Any) -> dict[str, Tensor]:
    """Call a loss. A bare scalar is named after the loss's class."""
    result, name = loss(outputs, targets), getattr(loss, "__name__", type(loss).__name__)
    terms = dict(result) if isinstance(result, Mapping) and result else {name: result}
    for term in terms.values():
        if not isinstance(term, Tensor) or term.numel() != 1:
            raise UserError(f"The loss {name} returned {describe(term)}. Return a scalar tensor, or a dict of them.")
    return {key: term.reshape(()) for key, term in terms.items()}  # type: ignore[union-attr]
