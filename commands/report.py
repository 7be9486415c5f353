"""Tables and plots over many runs."""

from pathlib import Path

from faintsight.commands.config.compose import CONF, INCIDENTAL
from faintsight.commands.config.schema import CommandConfig
from faintsight.commands.config.stored import stored_config
from faintsight.core.errors import UserError
from faintsight.core.files import read_yaml
from faintsight.core.nested import flattened, within
from faintsight.reporting.comparison.report import write_report
from faintsight.reporting.comparison.runs import Run, StoredConfig, read_runs


class Config(CommandConfig):
    runs: Path


def _read_config(path: Path) -> StoredConfig | None:
    if not (stored := stored_config(path)):
        return None
    settings = {key: value for key, value in flattened(stored).items() if not within(key, INCIDENTAL)}
    given, written = (
        {key for key in stored.get(own, ()) if not within(key, INCIDENTAL)} for own in ("given", "written")
    )
    if (file := CONF / "ablation" / f"{stored['ablation']}.yaml").is_file():  # Its keys are listed as written too.
        written -= {key for key, value in flattened(read_yaml(file) or {}).items() if settings.get(key) == value}
    if "written" not in stored and not (CONF / "experiment" / f"{stored['experiment']}.yaml").is_file():
        written = {"unknown"}  # Version 1 did not record what a user's own experiment changes.
    return StoredConfig(settings, given, written, Path(stored["output"]), bool(stored["sweep_folder"]))


def find_runs(folder: Path) -> list[Run]:
    return read_runs(folder, _read_config)


def run(cfg: Config) -> None:
    cfg.check_output()
    if not (runs := find_runs(cfg.runs)):
        raise UserError(f"{cfg.runs} holds no finished run. Give a folder that holds run folders.")
    write_report(runs, cfg.runs, cfg.claim_output())
