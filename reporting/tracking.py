"""The settings of W&B, and logging in to it."""

import os
import threading
from typing import Any, Literal

from faintsight.core.errors import log
from faintsight.core.settings import Settings

PROMPT_SECONDS, NETWORK_SECONDS = 30, 30


class WandbSettings(Settings):
    mode: Literal["offline", "online", "disabled"] = "offline"
    project: str = "faintsight"
    entity: str | None = None
    group: str | None = None


def import_wandb() -> Any:
    os.environ["WANDB_ERROR_REPORTING"] = "false"  # By default it reports errors to its makers.
    import wandb

    return wandb


def logged_in(settings: WandbSettings) -> WandbSettings:
    """Log in for an online run, asking for a key if need be. If that fails or takes too long, the run is offline."""
    if settings.mode != "online":
        return settings
    outcome: list[Any] = []

    def log_in() -> None:
        try:
            outcome.append(import_wandb().login(timeout=PROMPT_SECONDS, verify=True))
        except Exception as error:  # W&B's errors share no base class.
            outcome.append(error)

    thread = threading.Thread(target=log_in, daemon=True)  # Its own time-out covers the prompt, not the network.
    thread.start()
    thread.join(PROMPT_SECONDS + NETWORK_SECONDS)
    if outcome == [True]:
        return settings
    cause = outcome[0] if outcome and outcome[0] else "no key was given" if outcome else "no answer"
    log.warning("Could not log in to W&B (%s), so this run is offline. `wandb login` sets the key.", cause)
    return settings.model_copy(update={"mode": "offline"})
