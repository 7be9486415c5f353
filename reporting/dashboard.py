"""A W&B workspace for each task."""

from typing import Any

from faintsight.metrics import HEADLINES
from faintsight.reporting.tracking import import_wandb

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
