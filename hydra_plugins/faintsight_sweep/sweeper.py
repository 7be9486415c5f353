"""A grid sweep that skips finished jobs, outlives failed ones and ends with a report."""

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class ResumableSweeper(Sweeper):
    """Hydra imports every plugin at each start, so the work is in `commands.sweep`."""

    def __init__(self, params: dict[str, str] | None) -> None:
        self.params = params or {}

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.hydra_context, self.task_function, self.config = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> None:
        from faintsight.commands.sweep import run_sweep

        assert self.hydra_context is not None
        assert self.config is not None
        preset = [f"{key}={values}" for key, values in self.params.items()]
        run_sweep(self.hydra_context, self.task_function, self.config, preset + arguments)
