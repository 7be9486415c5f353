"""Random layers that draw the same after a resume."""

from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch


class SeedEveryBatch(pl.Callback):
    """Seeds torch from the seed, rank, epoch and batch. Lightning's checkpoints hold no random state."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(self, trainer: pl.Trainer, pl_module: Any, batch: Any, batch_idx: int) -> None:
        entropy = [self.seed, trainer.global_rank, trainer.current_epoch, batch_idx]
        on_cpu = pl_module.device.type == "cpu"  # Seeding a GPU that is not in use records a whole stack trace.
        seed = torch.default_generator.manual_seed if on_cpu else torch.manual_seed
        seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))
