"""Ending a training as the network will be run."""

from typing import Any

import pytorch_lightning as pl
from torch import nn


class FixedBatchNorm(pl.Callback):
    """BatchNorm uses its running statistics in the last `share` of the updates.

    The statistics of a few crops are far from those of the dataset, and a network comes to rely on the difference.
    """

    def __init__(self, share: float) -> None:
        self.share, self.fixed = share, False

    def on_train_batch_start(self, trainer: pl.Trainer, pl_module: Any, *_: Any) -> None:
        if not self.fixed and trainer.global_step >= (1 - self.share) * pl_module.total_updates:
            self.fixed = True
            pl_module.share_buffers()
            for layer in pl_module.predictor.modules():
                if isinstance(layer, nn.BatchNorm2d | nn.SyncBatchNorm):
                    layer.eval()
