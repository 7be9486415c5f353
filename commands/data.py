"""The DataModule that a config describes."""

import inspect
import pkgutil
from typing import Any

from faintsight.commands.config.compose import Values
from faintsight.commands.parts import listed_parts, make_part
from faintsight.core.errors import UserError
from faintsight.core.settings import refuse_unknown_keys
from faintsight.datamodules.base import BaseDataModule

_DATA_MODULES = {"infrared": "infrared.datamodule:InfraredDataModule", "fog": "fog.datamodule:FogDataModule"}


def make_data(cfg: Any, augment: Values | None = None, **changes: Any) -> BaseDataModule:
    """Not yet read. Of `augment`, the task's own keys set the crop, and the other entries are transforms."""
    if not cfg.data.get("root"):
        raise UserError(f"command={cfg.command} needs data.root=DIR.")
    kind = pkgutil.resolve_name(f"faintsight.datamodules.{_DATA_MODULES[cfg.task]}")
    crop, rest = kind.augment_settings.take(augment or {}, "augment")
    if "_target_" not in rest:
        refuse_unknown_keys((key for key in rest if not isinstance(rest[key], dict | None)), dict(crop), "augment")
    transforms = [make_part(part, key) for key, part in listed_parts(rest, "augment").items()]
    if "_target_" in rest and (taken := dict(crop).keys() & inspect.signature(type(transforms[-1])).parameters):
        raise UserError(
            f"augment.{min(taken)} sets the crop, and is an argument of {rest['_target_']} too. Put that under a name."
        )
    data: BaseDataModule = kind(**cfg.data | changes, augment=dict(crop), transforms=transforms)
    return data


def data_facts(data: BaseDataModule) -> Values:
    """What `run.json` records of the data."""
    records = (record for source in data.sources.values() for split in source.splits.values() for record in split)
    tests = {
        name: {
            "root": str(source.settings.root),
            "images": len(source.splits["test"]),
            "fingerprint": source.fingerprint("test"),
        }
        for name, source in data.sources.items()
    }
    densities = sorted({record.beta for record in records if hasattr(record, "beta")})
    return {"images": data.counts(), "fingerprints": data.fingerprints(), "densities": densities} | (
        {"test_sets": tests} if len(tests) > 1 else {}
    )
