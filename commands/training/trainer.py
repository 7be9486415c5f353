"""One Trainer set-up for training and testing, with the user's callbacks and loggers."""

import inspect
import logging
import math
import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment, SLURMEnvironment, TorchElasticEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from faintsight.callbacks.checkpoint import AtomicIO
from faintsight.commands.config.schema import RunConfig, TrainerConfig
from faintsight.commands.parts import listed_parts, make_part, part_class
from faintsight.core.devices import has_bf16
from faintsight.core.distributed import world_size
from faintsight.core.errors import UserError
from faintsight.core.host import keep_freed_memory
from faintsight.core.ranks import as_rank, set_environment, spawn
from faintsight.core.settings import check_arguments
from faintsight.datamodules.sampling import limited

VALIDATIONS, MONITORED_VALIDATIONS = 5, 20
_SET_BY_THE_RUN = ("logger", "callbacks", "plugins", "default_root_dir", "enable_checkpointing")
_NOISE = (
    *("does not have many workers", "smaller than the logging interval", "GPU available but not used", "LeafSpec"),
    *(r"module\(s\) in eval mode at the start of training", "You have overridden `transfer_batch_to_device`"),
    *("find_unused_parameters=True was specified", "Grad strides do not match bucket view strides"),
    *("The `srun` command is available", "Using `DistributedSampler`", r"Detected call of `lr_scheduler.step\(\)`"),
    *("exists and is not empty", "your dataloader is not resumable", "Total length of `list` across ranks is zero"),
)


def own_callbacks(cfg: RunConfig) -> list[pl.Callback]:
    """Also checks the loggers, which can only be made once their folder is."""
    for key, part in listed_parts(cfg.logger, "logger").items():
        kind = part_class(part, key, Logger)
        check_arguments(
            kind, part.keys() - {"_target_"} | inspect.signature(kind).parameters.keys() & {"save_dir"}, key
        )
    return [make_part(part, key, pl.Callback) for key, part in listed_parts(cfg.callbacks, "callbacks").items()]


def own_loggers(cfg: RunConfig, folder: Path) -> list[Logger]:
    parts = listed_parts(cfg.logger, "logger")
    return [make_part(part, key, Logger, {"save_dir": str(folder)}) for key, part in parts.items()]


def validation_interval(cfg: RunConfig, images: int, batch_size: int, monitored: bool) -> int:
    """In epochs."""
    trainer = cfg.trainer
    batches = limited(math.ceil(images / (batch_size * world_size())), trainer.limit_train_batches)
    per_epoch = max(math.ceil(batches / trainer.accumulate_grad_batches), 1)
    epochs = min(trainer.max_epochs or math.inf, (trainer.max_steps or math.inf) / per_epoch)
    if epochs == math.inf:
        raise UserError("The run has no end. Give trainer.max_steps or trainer.max_epochs.")
    return (
        trainer.check_val_every_n_epoch
        or math.ceil(epochs) // (MONITORED_VALIDATIONS if monitored else VALIDATIONS) + 1
    )


def make_trainer(cfg: RunConfig, **changes: Any) -> pl.Trainer:
    """A Trainer that logs and saves nothing unless `changes` say so."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in _NOISE:
        warnings.filterwarnings("ignore", f".*{message}")
    arguments, device, indices, ranks = dict(cfg.trainer), cfg.trainer.device, cfg.trainer.device_indices, world_size()
    for key in arguments.keys() & _SET_BY_THE_RUN:
        raise UserError(f"trainer.{key} is set by the run itself. Use callbacks=, logger= or output= instead.")
    check_arguments(pl.Trainer, arguments, "trainer")
    if cfg.trainer.sync_batchnorm and ranks > 1 and device.type != "cuda":
        raise UserError("trainer.sync_batchnorm=true needs GPUs: torch cannot synchronise BatchNorm on a CPU.")
    if arguments["precision"] == "auto":
        arguments["precision"] = (
            "bf16-mixed" if has_bf16(device) else "16-mixed" if device.type == "cuda" else "32-true"
        )
    if device.type == "cpu":
        keep_freed_memory()
    if device.type == "cuda" and not cfg.trainer.deterministic:
        arguments.setdefault("benchmark", cfg.task == "fog")  # Infrared frames come in hundreds of sizes.
    arguments |= {
        "accelerator": device.type,
        "devices": indices if device.type == "cuda" else len(indices),
        "num_nodes": ranks // len(indices),
        "max_steps": cfg.trainer.max_steps or -1,
        "max_epochs": cfg.trainer.max_epochs or -1,
        "check_val_every_n_epoch": 1,
        # A method need not use every parameter in every step.
        "strategy": DDPStrategy(find_unused_parameters=True) if ranks > 1 else "auto",
        "plugins": [AtomicIO(), TorchElasticEnvironment() if ranks > 1 else LightningEnvironment()],
        **dict.fromkeys(("max_time", "limit_val_batches", "limit_test_batches")),  # The run applies these itself.
        **dict.fromkeys(("enable_progress_bar", "enable_checkpointing", "logger"), False),
    }
    defaults: dict[str, Any] = {"enable_model_summary": False, "inference_mode": False}
    try:
        return pl.Trainer(**defaults | arguments | changes)
    except (MisconfigurationException, TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"Lightning refuses a trainer.* setting: {error}") from error


def on_every_rank(work: Callable[[], None], trainer: TrainerConfig) -> None:
    """Run `work` here, as this rank of torchrun or Slurm, or in one new process per device."""
    if "RANK" not in os.environ and int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        slurm = SLURMEnvironment()
        per_node = slurm.world_size() // int(os.environ["SLURM_STEP_NUM_NODES"])
        set_environment(slurm.global_rank(), slurm.world_size(), per_node, slurm.main_address, slurm.main_port)
    own_device = partial(getattr, trainer, "device")  # It depends on the rank.
    if "RANK" in os.environ and int(os.environ.get("WORLD_SIZE", "1")) > 1:
        as_rank(work, own_device)
    elif trainer.num_nodes != 1:
        raise UserError("trainer.num_nodes above 1 needs a launcher. Start the command with torchrun or through Slurm.")
    elif len(trainer.device_indices) > 1:
        spawn(len(trainer.device_indices), work, own_device)
    else:
        work()
