"""An earlier run's config plus the user's overrides. It is read as plain data, and never decides what is imported."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from faintsight.commands.config.compose import CONF, INCIDENTAL
from faintsight.core.errors import UserError
from faintsight.core.files import read_yaml
from faintsight.core.nested import Values, lookup, updated, within
from faintsight.core.run_folder import RUN_FORMAT, RunFolder
from faintsight.metrics import HEADLINES

NETWORK_PATHS = ("target", "_target_")
LENGTHS = ("trainer.max_steps", "trainer.max_epochs")
_FREE_ON_RESUME = (
    *(*INCIDENTAL, "command", "trainer.accelerator"),
    *("data.root", "data.unlabelled", "data.format", "data.mask_values", "data.mask_threshold"),  # Hashes guard these.
)
_OF_THIS_COMMAND = ("output", "sweep_folder", "resume", "trainer.max_time")


def _from_version_1(stored: Values) -> Values:
    """Version 1 had no methods or loss classes: the network's name decided both."""
    method = "three_encoder" if stored["model"]["name"] == "three_encoder" else "supervised"
    built_in = read_yaml(CONF / "method" / f"{method}.yaml")
    changes = {"method": built_in.get("method", built_in), "objective": f"val/{HEADLINES[stored['task']]}"}
    changes["inference.robust" if stored["task"] == "infrared" else "inference.stretch"] = False
    if stored["task"] == "infrared":
        changes["loss._target_"] = read_yaml(CONF / "loss/dice_focal.yaml")["loss"]["_target_"]
    elif method == "supervised":
        changes |= {"loss": {}, "teachers": None, "teacher": {}}
    return updated(stored, changes)


def stored_config(path: Path) -> Values | None:
    """The config of the run that `path` is or lies in, in today's format."""
    folder = RunFolder.holding(path)
    stored = folder.read_config() if folder else None
    if not isinstance(stored, dict) or stored.get("task") not in HEADLINES or "model" not in stored:
        return None
    if stored.get("format_version", 1) > RUN_FORMAT:
        raise UserError(f"{path} was written by a newer Faintsight. Upgrade to read it.")
    return stored if "format_version" in stored else _from_version_1(stored)


def overrides(values: Values, stored: Values) -> list[str]:
    """The keys that the user sets now. What was typed for the stored run still wins over a YAML file."""
    return [*values["given"], *(key for key in values["written"] if key not in stored["given"])]


def over_stored(stored: Values, values: Values, keys: Iterable[str]) -> Values:
    """The stored config with the new values of these keys. A user's network is imported only if it is given again."""
    merged = updated(stored, {key: lookup(values, key) for key in (*keys, *_OF_THIS_COMMAND)})
    merged["model"] = {key: value for key, value in merged["model"].items() if key not in NETWORK_PATHS}
    if values["model"].get("name") == merged["model"]["name"]:
        merged["model"] |= {key: path for key, path in values["model"].items() if key in NETWORK_PATHS}
    return merged


def _import_paths(section: Any) -> Iterator[str]:
    if isinstance(section, dict) and "_target_" in section:
        yield str(section["_target_"])
    for inner in section.values() if isinstance(section, dict) else section if isinstance(section, list) else ():
        yield from _import_paths(inner)


def _differs(key: str, stored: Values, values: Values) -> bool:
    """Whether a key has another value now or, for a group, whether another option is chosen."""
    then, now = lookup(stored, key), lookup(values, key)
    if isinstance(then, dict) or isinstance(now, dict):
        then, now = ((own.get("name"), sorted(_import_paths(own))) for own in (then or {}, now or {}))
    return bool(then != now)


def _training(values: Values, key: str) -> tuple[RunFolder, Values]:
    folder, stored = RunFolder.holding(Path(values[key])), stored_config(Path(values[key]))
    if not folder or not stored or stored["command"] != "train":
        raise UserError(
            f"{values[key]} is not a training run's folder with its config.yaml. Check the path after {key}=."
        )
    return folder, stored


def _trusted(merged: Values, values: Values) -> Values:
    """Refuse a stored import path, unless it is built in or the user's own config names it again."""
    groups = ("method", "loss", "augment", "callbacks", "logger")
    known = {*_import_paths([values, *(read_yaml(file) for group in groups for file in (CONF / group).iterdir())])}
    for group, section in merged.items():
        for path in (path for path in _import_paths(section) if path not in known):
            raise UserError(
                f"The run uses {path}, and an import path in a stored config is never followed. "
                f"Give its {group}= again, with --config-dir."
            )
    return merged


def resumed(values: Values) -> Values:
    """The config of the run to resume. Typing its overrides again is fine, and so is a greater length."""
    folder, stored = _training(values, "resume")
    keys = overrides(values, stored)
    for key in (key for key in keys if not within(key, _FREE_ON_RESUME) and _differs(key, stored, values)):
        then, now = lookup(stored, key), lookup(values, key)
        if key not in LENGTHS:
            then = (then.get("name") or ", ".join(_import_paths(then))) if isinstance(then, dict) else then
            advice = f"To train on with others, use checkpoint={folder.path}."
            raise UserError(f"A resumed run keeps its settings, and {folder.path} has {key}={then}. {advice}")
        if not (isinstance(then, int) and isinstance(now, int) and 0 < then < now):
            length = " ".join(f"{own}={lookup(stored, own)}" for own in LENGTHS if lookup(stored, own))
            raise UserError(f"{folder.path} has {length}. To extend it, give a greater value of that key.")
    if values["output"] and Path(values["output"]).resolve() != folder.path.resolve():
        raise UserError(f"A resumed run goes on in its own folder. Leave out output=, or copy {folder.path} first.")
    merged = over_stored(stored, values, (key for key in keys if within(key, (*_FREE_ON_RESUME, *LENGTHS))))
    return _trusted(merged, values) | {"output": str(folder.path), "resume": str(folder.path)}


def repeated(values: Values) -> Values:
    """The config of the run to repeat, with the user's single keys changed."""
    _, stored = _training(values, "repeat")
    keys = overrides(values, stored)
    sections = {key for key in keys if isinstance(lookup(values, key), dict) and not within(key, INCIDENTAL)}
    for key in (*sections, "experiment", "recipe", "ablation"):
        if key in keys and _differs(key, stored, values):
            raise UserError(f"repeat= takes single keys such as seed=1, but no other {key}=. Leave one of the two out.")
    merged = over_stored(stored, values, [*(key for key in keys if key not in sections), "wandb"])
    return _trusted(merged, values) | {"given": list(dict.fromkeys(stored["given"] + values["given"]))}


def is_extension(values: Values) -> bool:
    """Whether a resumed run is now longer than its folder says."""
    stored = stored_config(Path(values["resume"])) or values
    return any((lookup(values, key) or 0) > max(lookup(stored, key) or 0, 0) for key in LENGTHS)


def fine_tuned(values: Values) -> Values:
    """The config with the network of `checkpoint`, except for the model keys that the user sets."""
    from faintsight.models.weights import read_weights

    path = Path(values["checkpoint"])
    card, keys = read_weights(path)[0], overrides(values, stored_config(path) or {"given": []})
    card.refuse_another(path, values["task"], values["model"].get("name") if "model" in keys else None)
    stored = values | {"model": {"name": card.network, **card.arguments}}
    merged = over_stored(
        stored, values, (key for key in keys if key.startswith("model.") and key != "model.pretrained")
    )
    return updated(merged, {"teacher.start_student": False}) if lookup(values, "teacher.start_student") else merged
