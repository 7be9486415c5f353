"""One W&B run per job. Nothing that goes wrong here may cost the run itself."""

import io
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image
from pytorch_lightning.loggers import WandbLogger

from faintsight.core.errors import log
from faintsight.core.run_folder import RunFolder
from faintsight.core.terminal import shell_path
from faintsight.reporting.document import Document
from faintsight.reporting.history import History
from faintsight.reporting.tracking import NETWORK_SECONDS, WandbSettings, import_wandb

UPLOAD_SECONDS = 300
_FAILED = "W&B failed (%s). The run goes on without it; its own folder holds everything."


class RunWandbLogger(WandbLogger):
    """Lightning's logger, on a run that stays one across resumes, counts in updates and fails without harm."""

    def __init__(self, run: Any, folder: RunFolder, history: History) -> None:
        super().__init__(experiment=run, save_dir=folder.path)
        self.folder, self.history, self.working = folder, history, True

    @classmethod
    def start(
        cls, settings: WandbSettings, folder: RunFolder, config: Mapping[str, Any], history: History
    ) -> RunWandbLogger | None:
        """Open the run. Offline, W&B cannot append, so a broken start's files give way to a replay of its history."""
        if settings.mode == "disabled":
            return None
        run_id, offline = folder.read_facts()["id"], settings.mode == "offline"
        try:
            wandb = import_wandb()
            unsent = list(folder.path.glob(f"wandb/offline-run-*-{run_id}"))
            for broken in unsent:
                shutil.rmtree(broken)
            quiet = {"silent": True, "console": "off", "disable_git": True, "save_code": False}
            waits = {"init_timeout": NETWORK_SECONDS, "finish_timeout": UPLOAD_SECONDS, "finish_timeout_raises": True}
            run = wandb.init(
                id=run_id,
                name=folder.path.name,
                dir=folder.path,
                config=dict(config),
                job_type=config["task"],
                resume=None if offline else "allow",
                reinit="create_new",
                settings=wandb.Settings(**quiet, **waits),
                **settings.model_dump(),
            )
            run.define_metric("*", step_metric="update")
            for step, row in history.rows.items() if offline or unsent else ():
                run.log({**row, "update": step})
            if not offline:
                log.info("W&B run: %s", run.url)
            return cls(run, folder, history)
        except Exception as error:  # W&B's errors share no base class.
            log.warning(_FAILED if offline else "W&B cannot be reached (%s), so this run is offline.", error)
            return (
                None if offline else cls.start(settings.model_copy(update={"mode": "offline"}), folder, config, history)
            )

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.working = False
            log.warning(_FAILED, error)

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if self.working:
            with self._harmless():
                self.experiment.log({**metrics, "update": self.history.updates()})

    def log_results(self, scores: Mapping[str, float], document: Document) -> None:
        with self._harmless():
            wandb, run = import_wandb(), self.experiment
            pictures = {
                f"figures/{picture.name}": wandb.Image(Image.open(io.BytesIO(picture.png)), caption=picture.caption)
                for picture in document.pictures
            }
            self.log_metrics({**scores, **pictures})
            run.summary.update(dict(scores))
            # An artifact only points at its file, so the weights are also among the run's own files, which travel.
            weights = shutil.copy(self.folder.weights_file, run.dir)
            run.save(weights, base_path=run.dir, policy="end")
            artifact = wandb.Artifact(f"weights-{run.id}", type="model")
            artifact.add_file(str(Path(weights).resolve()), skip_cache=True, policy="immutable")
            run.log_artifact(artifact)

    def close(self, failed: bool) -> None:
        """End the run. What is not uploaded, because it is offline or took too long, can be sent later."""
        run = self.experiment
        files, offline = Path(run.dir).parent, run.offline
        with self._harmless():
            run.finish(exit_code=int(failed))
        if (offline or not self.working) and not failed:
            log.info("To upload it to W&B: wandb sync %s", shell_path(files))
