"""Write a fogged copy of a dataset."""

from pathlib import Path

from faintsight.commands.config.schema import CommandConfig
from faintsight.core.errors import log
from faintsight.core.terminal import shell_path
from faintsight.datamodules.fog.copying import FoggedCopy
from faintsight.datamodules.fog.folder import FogSettings


class Config(CommandConfig):
    source: Path


def run(cfg: Config) -> None:
    cfg.check_output()
    copy = FoggedCopy(FogSettings.take(cfg.data | {"root": cfg.source}, "data")[0])
    copy.write(folder := cfg.claim_output())
    log.info("Fogged %d images.\nFiles: %s", len(copy.photos), shell_path(folder))
