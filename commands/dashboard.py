"""Build the W&B workspaces: in the user's project when online, and as files when not."""

from faintsight.commands.config.schema import CommandConfig
from faintsight.reporting.dashboard import save_workspaces, write_workspaces
from faintsight.reporting.tracking import WandbSettings


class Config(CommandConfig):
    wandb: WandbSettings


def run(cfg: Config) -> None:
    if cfg.wandb.mode == "online":
        save_workspaces(cfg.wandb)
    else:
        write_workspaces(cfg.wandb, cfg.claim_output())
