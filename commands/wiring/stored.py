"""Using the config of an earlier run. It is read as plain data, and never decides what is imported."""

import copy
from collections.abc import Iterable
from pathlib import Path

from faintsight.commands.wiring.config import INCIDENTAL, holder, within
from faintsight.commands.wiring.dispatch import Config
from faintsight.core.errors import UserError
from faintsight.core.files import read_yaml

CONFIG_FILE = "config.yaml"
FREE_ON_RESUME = (*INCIDENTAL, "command", "data.root", "trainer.accelerator", "trainer.max_time")


def run_folder_of(path: Path) -> Path | None:
    """The run that `path` is, or whose weights or checkpoint it is."""
    above = [] if not path.is_file() else [path.parent.parent if path.parent.name == "checkpoints" else path.parent]
    return next((folder for folder in (path, *above) if (folder / CONFIG_FILE).is_file()), None)


def stored_config(path: Path) -> Config | None:
    if not (folder := run_folder_of(path)):
        return None
    stored = read_yaml(folder / CONFIG_FILE)
    if not isinstance(stored, dict) or stored.get("task") not in ("infrared", "fog"):
        return None
    stored.get("model", {}).pop("target", None)
    return stored


def with_keys(base: Config, cfg: Config, keys: Iterable[str]) -> Config:
    """A copy of `base` in which these keys have the values of `cfg`."""
    merged = copy.deepcopy(base)
    for key in keys:
        (section, last), (source, _) = holder(merged, key), holder(cfg, key)
        if last in source:
            section[last] = copy.deepcopy(source[last])
    return merged


def _earlier(cfg: Config, key: str) -> tuple[Path, Config]:
    folder, stored = run_folder_of(Path(cfg[key])), stored_config(Path(cfg[key]))
    if not folder or not stored or stored["command"] != "train":
        raise UserError(
            f"{cfg[key]} is not a training run's folder with its {CONFIG_FILE}. Check the path after {key}=."
        )
    if "model" in cfg["given"] and "target" in cfg["model"]:
        stored["model"]["target"] = cfg["model"]["target"]
    return folder, stored


def resumed(cfg: Config) -> Config:
    """The config of the run to resume. Typing its overrides again is fine; changing what it learns is not."""
    folder, stored = _earlier(cfg, "resume")
    for key in (key for key in cfg["given"] if not within(key, FREE_ON_RESUME)):
        then, now = (section.get(last) for section, last in (holder(stored, key), holder(cfg, key)))
        if (then["name"] != now["name"]) if isinstance(then, dict) and isinstance(now, dict) else then != now:
            raise UserError(
                f"A resumed run keeps its settings, and {folder} has {key}={then}. "
                f"To train on with others, use checkpoint={folder}."
            )
    if cfg["output"] and Path(cfg["output"]).resolve() != folder.resolve():
        raise UserError(f"A resumed run goes on in its own folder. Leave out output=, or copy {folder} first.")
    free = (key for key in cfg["given"] if within(key, FREE_ON_RESUME))
    return with_keys(stored, cfg, free) | {"output": str(folder), "resume": str(folder)}


def repeated(cfg: Config) -> Config:
    """The config of the run to repeat, with the user's single keys changed."""
    _, stored = _earlier(cfg, "repeat")
    if groups := [key for key in cfg["given"] if key in ("experiment", "recipe", "ablation", "data")]:
        raise UserError(f"repeat= takes single keys such as seed=1, but not {groups[0]}=. Leave one of the two out.")
    changed = [key for key in cfg["given"] if key != "model"]
    merged = with_keys(stored, cfg, [*changed, "output", "sweep_folder", "resume", "wandb"])
    return merged | {"given": list(dict.fromkeys(stored["given"] + changed))}
