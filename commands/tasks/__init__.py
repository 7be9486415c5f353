"""The two tasks. Commands ask these objects what to do, and import only the one that they need."""

import pkgutil
from typing import TYPE_CHECKING

from faintsight.commands.wiring.dispatch import Config

if TYPE_CHECKING:
    from faintsight.commands.tasks.base import Task

_TASKS = {"infrared": "faintsight.commands.tasks.infrared:InfraredTask", "fog": "faintsight.commands.tasks.fog:FogTask"}


def task_for(cfg: Config) -> "Task":
    task: Task = pkgutil.resolve_name(_TASKS[cfg["task"]])(cfg)
    return task
