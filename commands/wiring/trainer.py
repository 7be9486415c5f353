"""One Trainer set-up for both tasks."""

import logging
import math
import warnings
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from pytorch_lightning.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from faintsight.callbacks.checkpoint import AtomicIO
from faintsight.commands.wiring.dispatch import Config
from faintsight.commands.wiring.ranks import device_indices, device_type, own_device, rank_count
from faintsight.core.errors import UserError
from faintsight.core.host import keep_freed_memory
from faintsight.core.settings import Settings
from faintsight.datamodules.sampling import limited
from faintsight.lightning_modules.optimisers import StepSettings
from faintsight.models.predictor import has_bf16

VALIDATIONS = 5
_NOISE = (
    ".*does not have many workers.*",
    ".*smaller than the logging interval.*",
    ".*module\\(s\\) in eval mode at the start of training.*",  # frozen teachers
    ".*find_unused_parameters=True was specified.*",
    ".*Grad strides do not match bucket view strides.*",
    ".*You have overridden `transfer_batch_to_device`.*",
    ".*The `srun` command is available.*",
    ".*LeafSpec.*",
    ".*GPU available but not used.*",
)


class Limits(Settings):
    max_steps: PositiveInt | None
    max_epochs: PositiveInt | None
    log_every_n_steps: PositiveInt
    check_val_every_n_epoch: PositiveInt | None
    limit_train_batches: PositiveInt | PositiveFloat | None
    limit_val_batches: NonNegativeInt | NonNegativeFloat | None
    limit_test_batches: NonNegativeInt | NonNegativeFloat | None


def _part(kind: Any, cfg: Config) -> Any:
    values = {key: cfg["trainer"][key] for key in kind.model_fields}
    return kind.parse({key: None if value == -1 else value for key, value in values.items()}, "trainer")


def limits(cfg: Config) -> Limits:
    parsed: Limits = _part(Limits, cfg)
    return parsed


def step_settings(cfg: Config) -> StepSettings:
    parsed: StepSettings = _part(StepSettings, cfg)
    return parsed


def _validation_interval(cfg: Config, images: int, ranks: int) -> int:
    length = limits(cfg)
    batches = limited(math.ceil(images / (cfg["data"]["batch_size"] * ranks)), length.limit_train_batches)
    per_epoch = max(math.ceil(batches / step_settings(cfg).accumulate_grad_batches), 1)
    epochs = min(length.max_epochs or math.inf, (length.max_steps or math.inf) / per_epoch)
    if epochs == math.inf:
        raise UserError("The run has no end. Give trainer.max_steps or trainer.max_epochs.")
    return length.check_val_every_n_epoch or math.ceil(epochs) // VALIDATIONS + 1


def make_trainer(cfg: Config, images: int, validates: bool, root: Path | None = None, **parts: Any) -> pl.Trainer:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in _NOISE:
        warnings.filterwarnings("ignore", message)
    kind, indices, ranks = device_type(cfg), device_indices(cfg), rank_count()
    arguments = {key: value for key, value in cfg["trainer"].items() if key not in StepSettings.model_fields}
    if arguments["precision"] == "auto":
        arguments["precision"] = (
            "bf16-mixed" if has_bf16(own_device(cfg)) else "16-mixed" if kind == "cuda" else "32-true"
        )
    if str(arguments["precision"]) not in ("32", "32-true", "bf16", "bf16-mixed", "16", "16-mixed"):
        raise UserError(
            f"trainer.precision={arguments['precision']} is not valid. Choose from: auto, 32, bf16-mixed, 16-mixed."
        )
    if arguments["strategy"] != "auto" and not str(arguments["strategy"]).startswith("ddp"):
        raise UserError(
            f"trainer.strategy={arguments['strategy']} is not supported. Leave it out: several devices use DDP."
        )
    for key in arguments.keys() & {"logger", "callbacks", "plugins", "default_root_dir", "enable_checkpointing"}:
        raise UserError(
            f"trainer.{key} is set by the run itself. Leave it out; output= and wandb.* say where results go."
        )
    if not validates:
        arguments["limit_val_batches"] = 0
    if kind == "cpu":
        keep_freed_memory()
    if kind == "cuda" and not arguments["deterministic"]:
        torch.backends.cudnn.benchmark = cfg["task"] == "fog"  # Infrared frames come in hundreds of sizes.
    arguments |= {
        "accelerator": kind,
        "devices": indices if kind == "cuda" else len(indices),
        "num_nodes": ranks // len(indices),
        "max_steps": arguments["max_steps"] or -1,
        "max_epochs": arguments["max_epochs"] or -1,
        "check_val_every_n_epoch": _validation_interval(cfg, images, ranks),
        # Each of a GAN step's two backward passes leaves the other network's parameters unused.
        "strategy": DDPStrategy(find_unused_parameters=True) if ranks > 1 else "auto",
        "plugins": [AtomicIO(), TorchElasticEnvironment() if ranks > 1 else LightningEnvironment()],
        "use_distributed_sampler": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "enable_checkpointing": bool(parts),
        "inference_mode": False,
        "default_root_dir": root,
        "logger": False,
    }
    try:
        return pl.Trainer(**arguments | parts)
    except (MisconfigurationException, TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"Lightning refuses a trainer.* setting: {error}") from error
