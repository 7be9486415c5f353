"""Runs each job of a sweep in a fresh process, as many at a time as there are free devices."""

from collections.abc import Sequence

from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class SlotLauncher(Launcher):
    """Hydra imports every plugin at each start, so the work is in `_sweep`, which it skips, and `core.slots`."""

    def __init__(self, parallel: int | None, jobs_per_gpu: int) -> None:
        self.places = {"parallel": parallel, "jobs_per_gpu": jobs_per_gpu}

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        from ._sweep import Sweep

        self.sweep = Sweep(hydra_context.config_loader, config)
        self.has_own_sweeper = config.hydra.sweeper._target_.startswith(__package__)

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        from faintsight.commands.main import execute
        from faintsight.core.slots import run_jobs

        if not self.has_own_sweeper:
            return self.sweep.run_trials(job_overrides, lambda configs: run_jobs(execute, configs, **self.places))
        codes = run_jobs(execute, [self.sweep.values(overrides) for overrides in job_overrides], **self.places)
        return [JobReturn(status=JobStatus.FAILED if code else JobStatus.COMPLETED) for code in codes]
