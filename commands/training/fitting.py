"""Fitting one network into a run folder, from its start or from its checkpoint."""

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities.exceptions import SIGTERMException

from faintsight.callbacks.checkpoint import RollingCheckpoint
from faintsight.callbacks.monitors import check_monitors, monitoring
from faintsight.callbacks.progress import RunProgress
from faintsight.callbacks.seeding import SeedEveryBatch
from faintsight.callbacks.throughput import Throughput
from faintsight.commands.config.schema import RunConfig
from faintsight.commands.config.stored import LENGTHS, is_extension, stored_config
from faintsight.commands.networks import new_predictor
from faintsight.commands.training.method import make_module
from faintsight.commands.training.trainer import make_trainer, own_callbacks, validation_interval
from faintsight.core.distributed import is_rank_zero, on_rank_zero, world_size
from faintsight.core.errors import UserError
from faintsight.core.nested import lookup, updated
from faintsight.core.run_folder import RunFolder
from faintsight.datamodules.base import BaseDataModule
from faintsight.datamodules.held_out import refuse_trained_images
from faintsight.lightning_modules.adversarial import AdversarialModule
from faintsight.lightning_modules.base import BaseModule
from faintsight.lightning_modules.evaluation import EvaluationModule, calibrate
from faintsight.metrics import validation_scores, without_masks
from faintsight.models.weights import locate, read_checkpoint, save_weights
from faintsight.reporting.history import History


class Fit:
    """One network's training. Making it builds all that a setting can make fail, and writes nothing.

    Attributes:
        module: for a model without weights, one that only evaluates.
        start: the weights that it begins with: its checkpoint, or those that it fine-tunes.
    """

    folder: RunFolder
    history: History

    def __init__(self, cfg: RunConfig, data: BaseDataModule, deadline: float | None) -> None:
        self.cfg, self.data, self.deadline = cfg, data, deadline
        earlier = RunFolder(cfg.resume) if cfg.resume else None
        self.resuming = on_rank_zero(lambda: earlier is not None and earlier.checkpoint_file.exists())
        own = earlier and (earlier.checkpoint_file if self.resuming else earlier.starting_weights)
        self.start = own or (locate(cfg.checkpoint) if cfg.checkpoint else None)
        data.seed = cfg.seed
        data.limits = {"val": cfg.trainer.limit_val_batches, "test": cfg.trainer.limit_test_batches}
        self.validates = bool(data.val_dataloader())
        predictor = new_predictor(cfg, data, self.start, self.resuming)
        torch.manual_seed(cfg.seed)
        learns = any(True for _ in predictor.parameters())
        self.module = make_module(cfg, predictor, data) if learns else EvaluationModule(predictor)
        refuse_trained_images(() if cfg.allow_trained_images else predictor.card.trained_on, data)
        self.callbacks = own_callbacks(cfg)
        masks = [source.has_masks for source in data.sources.values() if source.splits["val"] and self.validates]
        self.objective = cfg.objective
        if masks and not any(masks):
            self.objective = without_masks(cfg.objective)
            for callback in monitoring(self.callbacks):
                callback.monitor = without_masks(callback.monitor)
        check_monitors(self.callbacks, validation_scores(cfg.task, masks), not cfg.has_built_in("method"))
        self.trainer = self._trainer()

    def _trainer(self, **parts: Any) -> pl.Trainer:
        images, monitored = self.data.counts()["train"], bool(monitoring(self.callbacks))
        interval = validation_interval(self.cfg, images, self.data.loading.batch_size, monitored)
        if isinstance(self.module, AdversarialModule):  # Such a module accumulates and clips by itself.
            parts |= {"accumulate_grad_batches": 1, "gradient_clip_val": None, "gradient_clip_algorithm": None}
        return make_trainer(
            self.cfg, check_val_every_n_epoch=interval, limit_val_batches=float(self.validates), **parts
        )

    @contextmanager
    def opened(self, lock: bool = True) -> Iterator[None]:
        """Make or reopen the run folder, and keep it locked unless the caller has the lock."""
        with ExitStack() as stack:
            self.folder = RunFolder(on_rank_zero(lambda: self.cfg.resume or self.cfg.claim_output()))
            if lock:
                on_rank_zero(lambda: bool(stack.enter_context(self.folder.locked())))
            on_rank_zero(self._record)
            resumed_at = read_checkpoint(self.folder.checkpoint_file)["global_step"] if self.resuming else 0
            file = self.folder.history_file if is_rank_zero() else None
            self.history = History(file, lambda: self.trainer.global_step, resumed_at)
            yield

    def _record(self) -> None:
        folder, values, facts = self.folder, self.cfg.values(), self.data.facts()
        if not (earlier := folder.read_facts()):
            folder.begin(values, self.start if self.cfg.resume is None else None, self.data.split_names(), facts)
        elif earlier["fingerprints"] != facts["fingerprints"]:
            root = self.data.main.settings.root
            raise UserError(
                f"The data in {root} changed since {folder.path} was started. Restore it, or start a new run."
            )
        elif is_extension(values):
            if folder.finished:
                folder.reopen()
            longer = {key: lookup(values, key) for key in LENGTHS} | {"written": [*values["written"], *LENGTHS]}
            folder.write_config(updated(stored_config(folder.path) or {}, longer))

    def run(self, loggers: list[Logger]) -> dict[str, float]:
        """Train, save the weights, and give their validation scores. The predictor is then ready for inference."""
        cfg, folder, predictor, started = self.cfg, self.folder, self.module.predictor, time.monotonic()
        for callback in self.callbacks:
            if isinstance(callback, ModelCheckpoint) and not callback.dirpath:
                callback.dirpath = str(folder.checkpoints)
                callback.CHECKPOINT_NAME_LAST = "latest"  # last.ckpt is ours.
        callbacks = [SeedEveryBatch(cfg.seed), Throughput(self.data.loading.batch_size), *self.callbacks]
        if is_rank_zero() and cfg.trainer.enable_progress_bar:
            callbacks.append(RunProgress(self.objective, cfg.recipe))
        callbacks.append(RollingCheckpoint(folder.checkpoint_file, self.deadline))
        parts = {"callbacks": callbacks, "logger": [self.history, *loggers], "default_root_dir": folder.path}
        self.trainer = self._trainer(enable_checkpointing=True, **parts)
        if isinstance(self.module, BaseModule):
            if cfg.compile:
                predictor.network.compile(mode=cfg.compile, dynamic=False)  # In place, so the weights keep their names.
            try:
                resumed = self.start if self.resuming else None
                self.trainer.fit(self.module, datamodule=self.data, ckpt_path=resumed, weights_only=True)
            except SIGTERMException:  # Lightning would exit with 0, as if the run were done.
                raise SystemExit(128 + signal.SIGTERM) from None
            predictor.network.load_state_dict(on_rank_zero(predictor.cpu().network.state_dict))  # for its BatchNorm
        elif cfg.inference["threshold"] is None:
            calibrate(predictor, self.data, make_trainer(cfg), cfg.trainer.limit_train_batches)
        facts = {"updates": self.trainer.global_step, "training_seconds": round(time.monotonic() - started, 1)}
        on_rank_zero(lambda: save_weights(folder.weights_file, predictor.card, predictor.network.state_dict()))
        on_rank_zero(lambda: folder.add_facts(facts | {"ranks": world_size()}))
        predictor.for_inference(cfg.trainer.device)
        if not self.validates:
            return {}
        self.trainer.validate(self.module, datamodule=self.data, verbose=False)
        return self.module.scores
