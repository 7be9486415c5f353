"""A W&B workspace for each task."""

import json
from pathlib import Path
from typing import Any

from faintsight.core.errors import UserError, log
from faintsight.core.files import write_json
from faintsight.core.terminal import shell_path
from faintsight.metrics import HEADLINES
from faintsight.reporting.tracking import WandbSettings, import_wandb

_TASKS: dict[str, dict[str, tuple[str, ...]]] = {
    "infrared": {
        "scores": ("iou", "niou", "pd", "fa"),
        "losses": ("loss", "dice", "focal", "side"),
        "figures": ("best", "worst", "roc", "pd_fa"),
    },
    "fog": {
        "scores": ("map50", "ap", "ap_small"),
        "losses": ("loss", "class", "box", "guidance"),
        "figures": ("pairs", "precision_recall", "density"),
        "lambdas": ("lambda1", "lambda2"),
        "gan": ("discriminator", "discriminator_accuracy", "texture"),
    },
}


def workspaces(entity: str, project: str) -> dict[str, Any]:
    import_wandb()
    import wandb_workspaces.reports.v2 as panels
    import wandb_workspaces.workspaces as views

    def lines(prefix: str, names: tuple[str, ...]) -> list[Any]:
        return [panels.LinePlot(title=f"{prefix}/{name}", x="update", y=[f"{prefix}/{name}"]) for name in names]

    def workspace(task: str, keys: dict[str, tuple[str, ...]]) -> Any:
        sections: dict[str, list[Any]] = {
            "Ablations": [
                panels.BarPlot(
                    title=f"test/{name}",
                    metrics=[f"test/{name}"],
                    groupby="ablation",
                    groupby_aggfunc="mean",
                    groupby_rangefunc="stddev",
                )
                for name in keys["scores"]
            ],
            "λ curves": [
                panels.ScatterPlot(
                    title=f"{split} against {name}",
                    x=panels.Config(f"loss.{name}"),
                    y=panels.SummaryMetric(f"{split}/{HEADLINES[task]}"),
                    running_ymean=True,
                )
                for name in keys.get("lambdas", ())
                for split in ("val", "test")
            ],
            "Training": lines("train", keys["losses"]) + lines("val", keys["scores"]),
            "GAN health": lines("train", keys.get("gan", ())),
            "Examples": [panels.MediaBrowser(media_keys=[f"figures/{name}"]) for name in keys["figures"]],
        }
        return views.Workspace(
            entity=entity,
            project=project,
            name=f"Faintsight {task}",
            sections=[views.Section(name=name, panels=own, is_open=True) for name, own in sections.items() if own],
            settings=views.WorkspaceSettings(x_axis="update"),
            runset_settings=views.RunsetSettings(filters=[views.Config("task") == task]),
        )

    return {task: workspace(task, keys) for task, keys in _TASKS.items()}


def write_workspaces(settings: WandbSettings, folder: Path) -> None:
    for task, workspace in workspaces(settings.entity or "", settings.project).items():
        spec = workspace._to_model().spec.model_dump_json(by_alias=True, exclude_none=True)
        write_json(folder / f"{task}.json", json.loads(spec))
    log.info("Wrote the workspaces to %s. To save them in your W&B project, add wandb.mode=online.", shell_path(folder))


def save_workspaces(settings: WandbSettings) -> None:
    """In the user's W&B project."""
    try:
        entity = settings.entity or import_wandb().Api().default_entity
        for task, workspace in workspaces(entity, settings.project).items():
            log.info("The %s workspace: %s", task, workspace.save().url)
    except Exception as error:  # W&B's clients share no base class.
        raise UserError(
            f"W&B did not save the workspaces ({error}). Run `wandb login`, and check wandb.entity and wandb.project."
        ) from error
