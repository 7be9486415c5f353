"""One W&B run per job. Nothing that goes wrong here may cost the run itself."""

import functools
import io
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from PIL import Image

from faintsight.core.errors import log
from faintsight.core.settings import Settings
from faintsight.reporting.document import Document


class WandbSettings(Settings):
    mode: Literal["offline", "online", "disabled"] = "offline"
    project: str = "faintsight"
    entity: str | None = None
    group: str | None = None


def import_wandb() -> Any:
    os.environ["WANDB_ERROR_REPORTING"] = "false"  # By default it reports errors to its makers.
    import wandb

    return wandb


def _harmless(method: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(method)
    def guarded(self: "Tracker", *arguments: Any) -> None:
        try:
            if self.working:
                method(self, *arguments)
        except Exception as error:
            self.working = False
            log.warning("W&B failed (%s). The run goes on without it; its own folder holds everything.", error)

    return guarded


class Tracker:
    def __init__(self, settings: WandbSettings, folder: Path) -> None:
        self.settings, self.folder = settings, folder
        self.working = settings.mode != "disabled"
        self.run: Any = None

    @_harmless
    def start(self, run_id: str, config: Mapping[str, Any], earlier_rows: Mapping[int, Mapping[str, float]]) -> None:
        """Open the run. Offline, W&B cannot append, so a broken start's files give way to a replay of its history."""
        wandb, settings = import_wandb(), self.settings
        offline = settings.mode == "offline"
        unsent = list((self.folder / "wandb").glob(f"offline-run-*-{run_id}"))
        for broken in unsent:
            shutil.rmtree(broken)
        self.run = wandb.init(
            id=run_id,
            name=self.folder.name,
            dir=self.folder,
            config=dict(config),
            job_type=config["task"],
            resume=None if offline else "allow",
            reinit="create_new",
            settings=wandb.Settings(silent=True, console="off", disable_git=True, save_code=False, login_timeout=30),
            **settings.model_dump(),
        )
        self.run.define_metric("*", step_metric="update")
        for step, row in earlier_rows.items() if offline or unsent else ():
            self.log(row, step)

    @_harmless
    def log(self, row: Mapping[str, float], step: int) -> None:
        self.run.log({**row, "update": step})

    @_harmless
    def conclude(self, scores: Mapping[str, float], step: int, document: Document, weights: Path) -> None:
        wandb = import_wandb()
        pictures = {
            f"figures/{picture.name}": wandb.Image(Image.open(io.BytesIO(picture.png)), caption=picture.caption)
            for picture in document.pictures
        }
        self.run.log({**scores, **pictures, "update": step})
        self.run.summary.update(dict(scores))
        artifact = wandb.Artifact(f"weights-{self.run.id}", type="model")
        artifact.add_file(str(weights.resolve()), skip_cache=True, policy="immutable")
        self.run.log_artifact(artifact)

    def finish(self, failed: bool) -> None:
        self.working = self.run is not None
        _harmless(lambda _: self.run.finish(exit_code=int(failed)))(self)
        self.run, self.working = None, False

    @property
    def offline_folder(self) -> Path | None:
        return next((self.folder / "wandb").glob("offline-run-*"), None)
