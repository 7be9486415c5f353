"""The scores that callbacks such as EarlyStopping and ModelCheckpoint go by."""

from collections.abc import Sequence
from typing import Any

import pytorch_lightning as pl

from faintsight.core.errors import UserError, suggest


def monitoring(callbacks: Sequence[pl.Callback]) -> list[Any]:
    return [callback for callback in callbacks if isinstance(getattr(callback, "monitor", None), str)]


def check_monitors(callbacks: Sequence[pl.Callback], logged: Sequence[str], others_too: bool) -> None:
    """Refuse now what Lightning would only miss at the first validation.

    Args:
        logged: the validation scores, such as `val/iou`. Without a validation split there are none.
        others_too: whether the training method may log scores of its own.
    """
    for monitor in (callback.monitor for callback in monitoring(callbacks)):
        if not logged and monitor.startswith("val/"):
            raise UserError(f"A callback monitors {monitor}, but nothing is validated. Give data.val_fraction=0.1.")
        if monitor.startswith(("val/", "test/")) and monitor not in logged and not others_too:
            raise UserError(f"A callback monitors {monitor}, which training does not log. {suggest(monitor, logged)}")
