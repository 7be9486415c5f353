"""Build the W&B workspaces: in the user's project when online, and as files when not."""

import json

from faintsight.commands.config.schema import CommandConfig
from faintsight.commands.outputs import claim_output
from faintsight.core.errors import UserError, log
from faintsight.core.files import write_json
from faintsight.core.terminal import shell_path
from faintsight.reporting.dashboard import workspaces
from faintsight.reporting.tracking import WandbSettings, import_wandb


class Config(CommandConfig):
    wandb: WandbSettings


def run(cfg: Config) -> None:
    settings = cfg.wandb
    if settings.mode != "online":
        folder = claim_output(cfg)
        for task, workspace in workspaces(settings.entity or "", settings.project).items():
            write_json(
                folder / f"{task}.json",
                json.loads(workspace._to_model().spec.model_dump_json(by_alias=True, exclude_none=True)),
            )
        log.info(
            "Wrote the workspaces to %s. To save them in your W&B project, add wandb.mode=online.", shell_path(folder)
        )
        return
    try:
        entity = settings.entity or import_wandb().Api().default_entity
        for task, workspace in workspaces(entity, settings.project).items():
            log.info("The %s workspace: %s", task, workspace.save().url)
    except Exception as error:  # W&B's clients share no base class.
        raise UserError(
            f"W&B did not save the workspaces ({error}). Run `wandb login`, and check wandb.entity and wandb.project."
        ) from error
