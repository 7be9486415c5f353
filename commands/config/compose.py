"""From Hydra's composed config to plain values, with a record of which of them the user wrote."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from faintsight.core.addresses import conceal, is_live
from faintsight.core.errors import UserError
from faintsight.core.nested import Values, flattened, lookup, updated, within
from faintsight.models import weights_path

CONF = Path(__file__).parents[2] / "conf"
PATH_KEYS = (
    *("output", "checkpoint", "resume", "repeat", "source", "predictions", "truth", "runs", "sweep_folder"),
    *("data.root", "data.train_list", "data.val_list", "data.test_list", "data.unlabelled"),
    *("teacher.store", "teacher.checkpoint", "model.pretrained"),
)
_WEIGHTS_KEYS = ("checkpoint", "teacher.checkpoint", "model.pretrained")
# Keys and sections that cannot change what a run learns.
INCIDENTAL = (
    *("output", "resume", "repeat", "sweep_folder", "given", "written", "format_version", "overlays", "objective"),
    *("wandb", "logger", "teacher.store", "data.workers", "data.cache_mb", "trainer.max_time"),
    *("trainer.enable_progress_bar", "trainer.log_every_n_steps", "trainer.check_val_every_n_epoch"),
    *("trainer.num_sanity_val_steps", "data.disk_cache_mb"),
)


def better(score: str) -> str:
    return "min" if score.endswith(("/fa", "/false_per_frame")) else "max"


for name, resolver in {
    # A recipe's length holds unless the user gives one in the other unit.
    "unless": lambda other, value: value if other in (None, -1) else None,
    "on_demo": lambda demo, other, *, _root_: demo if _root_.data.name == "fog_demo" else other,
    "better": better,
}.items():
    OmegaConf.register_new_resolver(name, resolver, replace=True)  # type: ignore[arg-type]


def _own_files(hydra: Any, loader: Any) -> Iterator[Any]:
    """The user's YAML files that went into the config, and that of an ablation, which is chosen for its keys."""
    folders = [Path(source.path) for source in hydra.runtime.config_sources if source.provider == "command-line"]
    if folders or hydra.runtime.choices.ablation != "none":
        for entry in loader.compute_defaults_list("config", list(hydra.overrides.task), RunMode.RUN).defaults:
            file = loader.repository.load_config(entry.config_path)
            name = f"{entry.config_path}.yaml"
            for own in (folder / name for folder in folders if file.provider == "main" and "/" in name):
                if own.is_file() and own.read_bytes() != (CONF / name).read_bytes():
                    raise UserError(f"{own} has the name of a built-in file, which would hide it. Rename the file.")
            if file.provider == "command-line" or entry.config_path.startswith("ablation/"):
                yield entry, file


def resolved(composed: DictConfig, loader: Any) -> Values:
    """Plain values with absolute paths.

    `given` lists the keys and groups on the command line, and `written` those in the user's YAML files. Both win over
    every built-in file, whatever its place in the defaults list.
    """
    OmegaConf.set_struct(composed, False)
    hydra, implied = HydraConfig.get(), ["implied", "sweep", *composed.get("implied", [])]
    keys = (override.partition("=")[0].lstrip("+~") for override in hydra.overrides.task)
    given, written = [key for key in keys if key not in implied], []
    settled = [
        "hydra",
        "made_for",
        *(key for key in given if key not in hydra.runtime.choices and not (CONF / key).is_dir()),
    ]
    files = list(_own_files(hydra, loader))
    unnamed = [entry.package for entry, file in files if "_target_" in file.config]
    for entry, file in files:
        section = entry.package
        if "_target_" in file.config and unnamed.count(section) > 1 and section in ("callbacks", "logger", "augment"):
            for key in file.config:  # They would merge into one part, so each becomes an entry named as its file.
                composed[section].pop(key, None)
            section += f".{Path(entry.config_path).name}"
        own = flattened(OmegaConf.to_container(file.config), f"{section}.".lstrip("."))  # type: ignore[arg-type]
        for key, value in own.items():
            if not within(key, settled):
                OmegaConf.update(composed, key, value, merge=False, force_add=True)
                written.append(key)
        written += [default.group.strip("/") for default in file.defaults_list if getattr(default, "override", False)]
    values: Any = OmegaConf.to_container(composed, resolve=True)
    values.pop("implied", None)
    for group, task in values.pop("made_for", {}).items():
        if task != values["task"]:
            raise UserError(
                f"The chosen {group}= is for the {task} task, but this is the {values['task']} task. Choose another "
                f"{group}, or an experiment such as experiment={'fog' if task == 'fog' else 'mfeu'}_demo."
            )
    return with_absolute_paths(values) | {"given": given, "written": [key for key in written if "/" not in key]}


def with_absolute_paths(values: Values) -> Values:
    paths = {key: lookup(values, key) for key in PATH_KEYS}
    changes: Values = {
        key: str(weights_path(str(path)) if key in _WEIGHTS_KEYS else Path(str(path)).expanduser().absolute())
        for key, path in paths.items()
        if path is not None and not isinstance(path, bool)
    }
    if is_live(source := str(paths["source"])):
        changes["source"] = conceal(source)
    also, benchmarks = values["data"]["also"] or [], {file.stem for file in CONF.glob("data/*")}
    changes["data.also"] = [
        name if name in benchmarks else str(Path(name).expanduser().absolute())
        for name in map(str, also if isinstance(also, list) else [also])
    ]
    return updated(values, changes)


def identity(values: Mapping[str, Any], *more: Any) -> str:
    """A short name that two configs share only if they train the same model."""
    essential = {
        key: float(value) if type(value) is int else value
        for key, value in flattened(values).items()
        if value not in (None, []) and not within(key, INCIDENTAL)
    }
    return hashlib.sha256(json.dumps([essential, more], sort_keys=True).encode()).hexdigest()[:10]
