"""A whole training on one rank, from reading the data to the report."""

import time
from contextlib import ExitStack

from faintsight.callbacks.checkpoint import TimeLimitReached
from faintsight.commands.config.schema import RunConfig
from faintsight.commands.data import make_data
from faintsight.commands.training.fitting import Fit
from faintsight.commands.training.teachers import provide_teachers
from faintsight.commands.training.trainer import make_trainer, own_loggers
from faintsight.core.distributed import is_rank_zero, on_rank_zero
from faintsight.core.errors import log
from faintsight.core.run_folder import RunFolder
from faintsight.core.slots import POSTPONED
from faintsight.core.terminal import shell_path
from faintsight.lightning_modules.base import BaseModule
from faintsight.lightning_modules.rehearsal import rehearse
from faintsight.reporting.document import Document
from faintsight.reporting.formats import finish_run
from faintsight.reporting.plots import training_curves
from faintsight.reporting.test_report import score_and_illustrate
from faintsight.reporting.tracking import logged_in
from faintsight.reporting.wandb_logger import RunWandbLogger


def train_and_test(cfg: RunConfig) -> None:
    deadline = None if cfg.trainer.max_time is None else time.monotonic() + cfg.trainer.max_time.total_seconds()
    data = make_data(cfg, cfg.augment)
    data.read(recorded=RunFolder(cfg.resume).read_splits() if cfg.resume else None)
    counts = ", ".join(f"{count} {split}" for split, count in data.counts().items())
    log.info("Images in %s: %s.", ", ".join(shell_path(own.settings.root) for own in data.sources.values()), counts)
    fit = Fit(cfg, data, deadline)
    if isinstance(fit.module, BaseModule) and not cfg.has_built_in("model", "method", "loss", "optim", "augment"):
        rehearse(fit.module, data)
    wandb_settings = on_rank_zero(lambda: logged_in(cfg.wandb))

    with fit.opened(), ExitStack() as ending:
        try:
            loggers = own_loggers(cfg, fit.folder.path)
            provide_teachers(fit)
            wandb = (
                RunWandbLogger.start(wandb_settings, fit.folder, cfg.values(), fit.history) if is_rank_zero() else None
            )
            if wandb:
                ending.callback(lambda: wandb.close(failed=not fit.folder.finished))
            scores = fit.run([*loggers, wandb] if wandb else loggers)
        except TimeLimitReached:
            log.info("Stopped at trainer.max_time, before the end. Go on with: resume=%s", shell_path(fit.folder.path))
            return
        except (SystemExit, KeyboardInterrupt) as stop:
            if getattr(stop, "code", None) != POSTPONED:
                log.info("Stopped. Go on with: resume=%s", shell_path(fit.folder.path))
            raise

        setup = f"recipe={cfg.recipe} ablation={cfg.ablation} seed={cfg.seed}"
        weights = "best validation" if "best" in cfg.callbacks else "last"
        document = Document(
            cfg.experiment, f"{setup}. {fit.trainer.global_step} updates, {weights} weights. Images: {counts}."
        )
        document.pictures += training_curves(fit.history.rows)
        scores |= score_and_illustrate(fit.trainer, make_trainer(cfg), fit.module, data, document, fit.folder.path)
        if is_rank_zero():
            fit.history.save()
            finish_run(fit.folder, scores, document)
            if wandb:
                wandb.log_results(scores, document)
