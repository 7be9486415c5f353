"""From Hydra's composed config to the plain one that commands take."""

import hashlib
import json
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf, open_dict

from faintsight.commands.wiring.dispatch import Config, execute, telling_the_user
from faintsight.core.errors import UserError
from faintsight.core.files import flattened

PATH_KEYS = (
    *("output", "checkpoint", "resume", "repeat", "source", "predictions", "truth", "runs", "sweep_folder"),
    *("data.root", "data.train_list", "data.val_list", "data.test_list", "teacher.store", "model.pretrained"),
)
# Keys and sections that cannot change what a run learns.
INCIDENTAL = (
    *("output", "resume", "repeat", "sweep_folder", "given", "wandb", "teacher.store", "overlays"),
    *("data.workers", "data.cache_mb", "trainer.enable_progress_bar", "trainer.log_every_n_steps"),
    *("trainer.check_val_every_n_epoch", "trainer.num_sanity_val_steps"),
)

# A recipe's length holds unless the user gives one in the other unit.
OmegaConf.register_new_resolver("unless", lambda other, value: value if other in (None, -1) else None, replace=True)


def within(key: str, sections: Sequence[str]) -> bool:
    return any(key == section or key.startswith(f"{section}.") for section in sections)


def holder(cfg: Config, key: str) -> tuple[Config, str]:
    """The section that holds a dotted key, and the key's last part."""
    *sections, last = key.split(".")
    for section in sections:
        cfg = cfg.get(section, {})
    return cfg, last


def plain(composed: DictConfig, overrides: Sequence[str]) -> Config:
    """Resolved values with absolute paths. `given` lists the keys that the user set."""
    cfg = cast(Config, OmegaConf.to_container(composed, resolve=True))
    implied = ("implied", "experiment") if cfg.pop("implied", False) else ()
    keys = (override.partition("=")[0].lstrip("+~") for override in overrides)
    cfg["given"] = [key for key in keys if key not in implied and key != "sweep"]
    for group, task in cfg.pop("made_for", {}).items():
        if task != cfg["task"]:
            raise UserError(
                f"The chosen {group}= is for the {task} task, but this is the {cfg['task']} task. "
                f"Choose another {group}, or an experiment such as "
                f"experiment={'fog' if task == 'fog' else 'mfeu'}_demo."
            )
    for key in PATH_KEYS:
        section, last = holder(cfg, key)
        if section.get(last) is not None and not isinstance(section[last], bool):
            section[last] = str(Path(str(section[last])).expanduser().absolute())
    return cfg


def required(cfg: Config, key: str, what: str) -> Path:
    section, last = holder(cfg, key)
    if not section.get(last):
        raise UserError(f"command={cfg['command']} needs {key}={what}.")
    return Path(section[last])


def identity(cfg: Config, *more: Any) -> str:
    """A short name that two configs share only if they train the same model."""
    essential = {key: value for key, value in flattened(cfg).items() if not within(key, INCIDENTAL)}
    return hashlib.sha256(json.dumps([essential, more], sort_keys=True).encode()).hexdigest()[:10]


def job_config(loader: ConfigLoader, sweep: DictConfig, overrides: Sequence[str]) -> Config:
    composed = loader.load_sweep_config(sweep, list(overrides))
    HydraConfig.instance().set_config(composed)
    with open_dict(composed):
        del composed["hydra"]
    return plain(composed, overrides)


def run_composed(composed: DictConfig) -> None:
    with telling_the_user():
        cfg = plain(composed, HydraConfig.get().overrides.task)
    try:
        execute(cfg)
    except SystemExit as stop:
        # Hydra's own launchers go on after an exception, but not after an exit.
        # A job that submitit (-1) or Slurm (SIGTERM) stops in order to requeue it has not failed.
        if cfg["sweep_folder"] and stop.code not in (0, None, -1, 128 + signal.SIGTERM):
            raise UserError(f"The job in {cfg['output']} failed.") from None
        raise
