"""Plain supervised training, for both tasks."""

from torch import Tensor

from faintsight.core.batches import FogBatch, SegBatch
from faintsight.lightning_modules.base import BaseModule
from faintsight.models.losses import ScheduledLoss


class SupervisedModule(BaseModule):
    """Descends the loss on labelled crops. Lightning accumulates, steps and schedules."""

    def training_step(self, batch: SegBatch | FogBatch, batch_idx: int) -> Tensor:
        if isinstance(self.loss, ScheduledLoss):
            self.loss.progress = self.global_step / self.total_updates
        return self.log_losses(self.predictor.loss_terms(batch.images, batch.targets, self.loss))
