"""Where commands write: never into a dataset, and never over an earlier result."""

import itertools
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from faintsight.core.errors import UserError
from faintsight.core.files import default_root, is_stray
from faintsight.core.run_folder import RunFolder
from faintsight.core.terminal import shell_path


def refuse_inside_inputs(values: Mapping[str, Any]) -> None:
    folder, data = Path(values["output"] or "runs").resolve(), values["data"]
    inputs = [data.get("root"), data.get("unlabelled"), *map(default_root, data.get("also", ()))]
    for source in filter(None, [*inputs, *map(values.get, ("source", "predictions", "truth"))]):
        if folder.is_relative_to(Path(source).resolve()):
            raise UserError(
                f"{folder} lies in {source}, and nothing is written into a dataset. Give an output=DIR outside it."
            )


def refuse_taken(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(not is_stray(child.name) for child in folder.iterdir())):
        run = RunFolder(folder)
        resume = f", or go on with resume={shell_path(folder)}" if run.started and not run.finished else ""
        raise UserError(
            f"{folder} already holds {'a run' if run.started else 'files'}. Choose another output={resume}."
        )


def new_folder(label: str) -> Path:
    stem = f"{label}-{time.strftime('%Y%m%d-%H%M%S')}"
    for number in itertools.count(1):
        folder = Path("runs", stem if number == 1 else f"{stem}-{number}").absolute()
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        return folder
    raise AssertionError
