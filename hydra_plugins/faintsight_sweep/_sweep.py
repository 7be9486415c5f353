"""A multirun: one folder per job, named by its config, so that running it again only does what is left."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig, open_dict

from faintsight.commands.config.arguments import quoted
from faintsight.commands.config.compose import better, identity, resolved
from faintsight.commands.config.stored import stored_config
from faintsight.core.errors import UserError, log
from faintsight.core.files import write_text
from faintsight.core.nested import Values
from faintsight.core.outputs import new_folder, refuse_inside_inputs, refuse_taken
from faintsight.core.run_folder import RunFolder
from faintsight.core.terminal import shell_path
from faintsight.metrics import without_masks

MARKER = "sweep.txt"


class Job(NamedTuple):
    folder: RunFolder
    overrides: list[str]  # with its place in the sweep
    label: str  # the overrides that tell it from the others


class Sweep:
    """The jobs that a sweeper hands out, and their common folder, which is made with the first of them."""

    def __init__(self, loader: Any, config: DictConfig) -> None:
        self.loader, self.config = loader, config
        self.folder = Path()

    def values(self, overrides: Sequence[str]) -> Values:
        composed = self.loader.load_sweep_config(self.config, list(overrides))
        HydraConfig.instance().set_config(composed)
        with open_dict(composed):
            del composed["hydra"]
        return resolved(composed, self.loader)

    def _open(self, configs: Sequence[Values]) -> None:
        first = configs[0]
        for values in configs:
            refuse_inside_inputs(values)
        if any(values["output"] != first["output"] or values["resume"] for values in configs):
            raise UserError(
                "A sweep has one output= and takes no resume=. To go on with one, run it again with its output=."
            )
        self.folder = Path(first["output"] or new_folder(f"{first['experiment']}-sweep"))
        if not (self.folder / MARKER).exists():
            refuse_taken(self.folder)
            write_text(self.folder / MARKER, " ".join(self.config.hydra.overrides.task) + "\n")
        self.config.hydra.sweep.dir = str(self.folder).replace("${", r"\${")

    def place(self, batch: Sequence[Sequence[str]]) -> list[Job]:
        """Give each job its folder: the one that holds the same config, or a new one."""
        configs = [self.values(overrides) for overrides in batch]
        if not self.folder.is_absolute():
            self._open(configs)
        earlier = {
            identity(stored): path
            for path in self.folder.iterdir()
            if path.is_dir() and (stored := stored_config(path))
        }
        common, jobs = set.intersection(*map(set, batch)), []
        for overrides, values in zip(batch, configs, strict=True):
            name, varied = identity(values), [override for override in overrides if override not in common]
            pairs = (override.partition("=") for override in varied)
            words = "_".join(
                re.sub(r"[^A-Za-z0-9.]+", "-", f"{key.rpartition('.')[2]}-{value[-24:]}").strip("-")
                for key, _, value in pairs
            )
            folder = earlier.get(name) or next(
                self.folder.glob(f"*-{name}"), self.folder / f"{words[:80] or 'job'}-{name}"
            )
            group = [] if values["wandb"]["group"] else [f"wandb.group={quoted(self.folder.name)}"]
            placed = [*overrides, f"sweep_folder={quoted(self.folder)}", *group, f"output={quoted(folder)}"]
            jobs.append(Job(RunFolder(folder), placed, " ".join(varied or overrides)))
        return jobs

    def report(self) -> None:
        from faintsight.commands.report import find_runs, write_report

        if runs := find_runs(self.folder):
            write_report(runs, self.folder, self.folder / "report")
        if any(self.folder.glob("*/wandb/offline-run-*")):
            log.info("To upload it to W&B: wandb sync %s/*/wandb/offline-run-*", shell_path(self.folder))

    def run(self, launcher: Any, jobs: Sequence[Job]) -> None:
        """Launch the jobs that are not finished, write the report, and name those that failed."""
        left = list({job.folder.path: job for job in jobs if not job.folder.finished}.values())
        total = len({job.folder.path for job in jobs})
        log.info("%d jobs in %s, of which %d are finished already.", total, shell_path(self.folder), total - len(left))
        again = f"To go on, run the same command with output={shell_path(self.folder)}"
        try:
            ended_well = self._launch(launcher, [job.overrides for job in left]) if left else []
        except KeyboardInterrupt:
            log.info("%s", again)
            raise
        self.report()
        unfinished = [(job, well) for job, well in zip(left, ended_well, strict=True) if not job.folder.finished]
        if failed := [f"- {job.label}" for job, well in unfinished if not well]:
            raise UserError("\n".join([f"{len(failed)} of {total} jobs failed:", *failed, again]))
        if stopped := sum(job.folder.started for job, _ in unfinished):
            log.info("%d jobs stopped at trainer.max_time. %s", stopped, again)

    def run_trials(self, batch: Sequence[Sequence[str]], launch: Callable[[list[Values]], Any]) -> list[JobReturn]:
        """For another sweeper, such as Optuna's: run these jobs, and give each one's `objective`."""
        objective, direction = self.config.objective, str(self.config.hydra.sweeper.get("direction", ""))
        if direction and f"{better(objective)}imize" not in direction:
            raise UserError(
                f"The sweeper would seek the worst {objective}. Set hydra.sweeper.direction={better(objective)}imize."
            )
        jobs = self.place(batch)
        configs = {job.folder.path: self.values(job.overrides) for job in jobs}
        if left := [values for path, values in configs.items() if not RunFolder(path).finished]:
            launch(left)
        self.report()
        results = []
        for job in jobs:
            scores = job.folder.read_scores() if job.folder.finished else {}
            score = scores.get(objective, scores.get(without_masks(objective)))
            results.append(JobReturn(job.overrides, status=JobStatus.FAILED if score is None else JobStatus.COMPLETED))
            results[-1].return_value = (
                UserError(f"The job in {job.folder.path} gave no {objective}.") if score is None else score
            )
        return results

    def _launch(self, launcher: Any, batch: list[list[str]]) -> list[bool]:
        try:
            return [result.status == JobStatus.COMPLETED for result in launcher.launch(batch, 0)]
        except RuntimeError as error:
            import submitit

            if not isinstance(error, submitit.core.utils.UncompletedJobError):
                raise
            # submitit gives up waiting at the first job that was killed. The jobs' folders tell the rest.
            for submitted in self.folder.glob(".submitit/*/*_submitted.pkl"):
                submitit.SlurmJob(submitted.parent, submitted.parent.name).wait()
            return [False] * len(batch)
