"""Where commands write: never into a dataset, and never over an earlier result."""

import itertools
import platform
import shlex
import subprocess
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from faintsight.commands.wiring.dispatch import Config
from faintsight.commands.wiring.stored import CONFIG_FILE
from faintsight.core.errors import UserError
from faintsight.core.files import is_stray, write_json, write_text

METRICS_FILE = "metrics.json"  # Written last: a run that has it is finished.
FACTS_FILE = "run.json"
_PACKAGES = (
    "torch",
    "torchvision",
    "pytorch-lightning",
    "torchmetrics",
    "hydra-core",
    "timm",
    "albumentations",
    "numpy",
)


def shown(path: Path) -> str:
    """A path as it can be pasted into a shell."""
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


def refuse_inside_inputs(cfg: Config) -> None:
    folder = Path(cfg["output"] or "runs").resolve()
    for source in (cfg["data"]["root"], cfg["source"], cfg["predictions"], cfg["truth"]):
        if source and folder.is_relative_to(Path(source).resolve()):
            raise UserError(
                f"{folder} lies in {source}, and nothing is written into a dataset. Give an output=DIR outside it."
            )


def check_output(cfg: Config) -> None:
    """Refuse a bad `output` before any work is done."""
    refuse_inside_inputs(cfg)
    folder = Path(cfg["output"]) if cfg["output"] else None
    if folder and folder.exists() and (folder.is_file() or any(not is_stray(child.name) for child in folder.iterdir())):
        is_run = (folder / CONFIG_FILE).exists()
        resume = f", or go on with resume={shown(folder)}" if is_run and not (folder / METRICS_FILE).exists() else ""
        raise UserError(f"{folder} already holds {'a run' if is_run else 'files'}. Choose another output={resume}.")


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


def claim_output(cfg: Config) -> Path:
    check_output(cfg)
    if not cfg["output"]:
        return new_folder(cfg["experiment"] if cfg["command"] == "train" else cfg["command"])
    Path(cfg["output"]).mkdir(parents=True, exist_ok=True)
    return Path(cfg["output"])


def _commit() -> str | None:
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return None
    described = subprocess.run(
        "git describe --always --dirty --abbrev=40", shell=True, cwd=root, capture_output=True, text=True, check=False
    )
    return described.stdout.strip() or None


def record_setup(folder: Path, cfg: Config) -> None:
    """Write `config.yaml` and `environment.json`."""
    import torch

    environment: dict[str, Any] = {
        "python": platform.python_version(),
        "packages": {name: version(name) for name in _PACKAGES},
        "platform": platform.platform(),
        "cpu": {"instructions": torch.backends.cpu.get_cpu_capability(), "threads": torch.get_num_threads()},
        "gpus": [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())],
        "git_commit": _commit(),
    }
    write_text(folder / CONFIG_FILE, yaml.safe_dump(cfg | {"output": str(folder)}, sort_keys=False, allow_unicode=True))
    write_json(folder / "environment.json", environment)
