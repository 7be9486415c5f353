"""One job of a sweep, in a process of its own."""

import os
import sys
from pathlib import Path
from typing import Any


def _job(cfg: dict[str, Any], environment: dict[str, str], log_file: Path) -> None:
    import torch

    from faintsight.commands.wiring.dispatch import end_with_parent, execute

    os.setsid()  # Ctrl-C then reaches the launcher alone, which finds the job's processes still in one tree.
    end_with_parent()
    os.environ.clear()
    os.environ.update(environment)
    # torch was imported before this was set. OpenMP also takes a list, or nothing.
    if (threads := environment["OMP_NUM_THREADS"].partition(",")[0].strip()).isdecimal() and int(threads):
        torch.set_num_threads(int(threads))
    with log_file.open("a") as stream:
        for channel in (sys.stdout, sys.stderr):
            os.dup2(stream.fileno(), channel.fileno())
    execute(cfg)
