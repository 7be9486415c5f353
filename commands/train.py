"""Train a network, score it once on the test split, and write the report."""

from functools import partial
from pathlib import Path
from typing import Self

from faintsight.commands.config.schema import RunConfig
from faintsight.commands.config.stored import fine_tuned, is_extension, repeated, resumed
from faintsight.core.errors import UserError, log
from faintsight.core.nested import Values
from faintsight.core.run_folder import RunFolder
from faintsight.core.terminal import shell_path


class Config(RunConfig):
    @classmethod
    def from_values(cls, values: Values) -> Self:
        if values["sweep_folder"] and RunFolder(Path(values["output"])).started:  # Its name says it is the same job.
            free = [key for key in values["given"] if key.startswith(("wandb.", "logger", "data.workers"))]
            values = values | {"resume": values["output"], "given": free, "written": []}
        super().from_values(values)  # The user's own keys are checked before stored ones replace them.
        if values["resume"]:
            return super().from_values(resumed(values))
        if values["repeat"]:
            return super().from_values(repeated(values))
        return super().from_values(fine_tuned(values) if values["checkpoint"] else values)


def run(cfg: Config) -> None:
    if not cfg.resume:
        cfg.check_output()
    elif (folder := RunFolder(cfg.resume)).finished:
        if not is_extension(cfg.values()):
            unit = "max_steps" if cfg.trainer.max_steps else "max_epochs"
            log.info("%s is finished already. To extend it, add trainer.%s=MORE.", shell_path(cfg.resume), unit)
            return
        if not folder.checkpoint_file.exists():
            raise UserError(
                f"{folder.checkpoint_file} is missing, so the run cannot be extended. Fine-tune it with checkpoint=."
            )

    from faintsight.commands.training.experiment import train_and_test
    from faintsight.commands.training.trainer import on_every_rank

    on_every_rank(partial(train_and_test, cfg), cfg.trainer)
