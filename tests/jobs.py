"""Stand-ins for a sweep's jobs, in a module that their processes can import."""

import time
from pathlib import Path

from filelock import FileLock

from faintsight.core.slots import give_way_while_locked


def _wait_for(path):
    deadline = time.monotonic() + 120
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.01)


def share_a_teacher(cfg):
    """`trains` holds the lock until `other` has ended, which needs the place of `needs`."""
    name, folder = Path(cfg["output"]).name, Path(cfg["sweep_folder"])
    if name == "trains":
        with FileLock(folder / ".lock"):
            (folder / "locked").touch()
            _wait_for(folder / "other")
    elif name == "needs":
        _wait_for(folder / "locked")
        give_way_while_locked(folder / ".lock")
    (folder / name).write_text(str((folder / "other").exists()))
