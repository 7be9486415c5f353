"""A grid sweep that skips finished jobs, outlives failed ones and ends with a report."""

from hydra._internal.core_plugins import basic_sweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class ResumableSweeper(Sweeper):
    """Hydra imports every plugin at each start, so the work is in `_sweep`, which it skips."""

    def __init__(self, params: dict[str, str] | None) -> None:
        self.params = params or {}

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.context, self.task_function, self.master = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> None:
        from ._sweep import Sweep

        loader, preset = self.context.config_loader, [f"{key}={values}" for key, values in self.params.items()]
        parsed = OverridesParser.create(config_loader=loader).parse_overrides(preset + arguments)
        sweep = Sweep(loader, self.master)
        jobs = sweep.place(basic_sweeper.BasicSweeper.split_arguments(parsed, None)[0])
        launcher = Plugins.instance().instantiate_launcher(self.context, self.task_function, self.master)
        sweep.run(launcher, jobs)
