"""The DataModule that a config describes."""

import inspect
import pkgutil
from pathlib import Path
from typing import Any

from faintsight.commands.parts import listed_parts, make_part
from faintsight.core.errors import UserError
from faintsight.core.nested import Values
from faintsight.core.run_folder import RunFolder
from faintsight.core.settings import refuse_unknown_keys
from faintsight.datamodules.base import BaseDataModule
from faintsight.models.weights import read_card, read_weights

_DATA_MODULES = {"infrared": "infrared.datamodule:InfraredDataModule", "fog": "fog.datamodule:FogDataModule"}


def make_data(cfg: Any, augment: Values | None = None, **changes: Any) -> BaseDataModule:
    """Not yet read. Of `augment`, the task's own keys set the crop, and the other entries are transforms."""
    if not cfg.data.get("root"):
        raise UserError(f"command={cfg.command} needs data.root=DIR.")
    kind = pkgutil.resolve_name(f"faintsight.datamodules.{_DATA_MODULES[cfg.task]}")
    if cfg.task == "fog":
        changes = {"stretch": getattr(cfg, "inference", {}).get("stretch") is not False} | changes
        # A resumed run keeps its classes, even one that the readers no longer count as a class.
        if getattr(cfg, "resume", None) and (file := RunFolder(cfg.resume).checkpoint_file).exists():
            changes["classes"] = read_weights(file)[0].classes
    crop, rest = kind.augment_settings.take(augment or {}, "augment")
    if "_target_" not in rest:
        refuse_unknown_keys((key for key in rest if not isinstance(rest[key], dict | None)), dict(crop), "augment")
    transforms = [make_part(part, key) for key, part in listed_parts(rest, "augment").items()]
    if "_target_" in rest and (taken := dict(crop).keys() & inspect.signature(type(transforms[-1])).parameters):
        raise UserError(
            f"augment.{min(taken)} sets the crop, and is an argument of {rest['_target_']} too. Put that under a name."
        )
    data: BaseDataModule = kind(**cfg.data | changes, augment=dict(crop), transforms=transforms)
    if cfg.task == "fog" and cfg.data.get("rename") and cfg.command == "train" and not cfg.resume:
        for trained in filter(None, [cfg.checkpoint, cfg.teacher.get("checkpoint")]):
            data.known_classes.update(read_card(Path(trained)).classes)
    return data
