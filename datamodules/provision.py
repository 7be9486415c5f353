"""Putting a downloaded or generated dataset in place, whole or not at all."""

import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from faintsight.core.errors import UserError


def provide(root: Path, fill: Callable[[Path], None]) -> None:
    """Have `fill` write a dataset beside `root`, then rename it. Of several jobs, one does the work."""
    staging = root.with_name(f".partial-{root.name}")
    try:
        root.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(root.with_name(f".{root.name}.lock")):
            if root.is_dir() and any(root.iterdir()):
                return
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            try:
                fill(staging)
                staging.replace(root)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    except PermissionError as error:
        raise UserError(
            f"There is no dataset at {root}, and it cannot be written. Choose another data.root."
        ) from error
