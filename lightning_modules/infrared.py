"""Training an infrared segmentation network."""

from torch import Tensor

from faintsight.core.batches import SegBatch
from faintsight.lightning_modules.optimisers import OptimSettings, StepSettings
from faintsight.lightning_modules.training import Training
from faintsight.metrics.infrared import InfraredMetrics
from faintsight.models.infrared.loss import DiceFocal
from faintsight.models.infrared.segmenter import Segmenter


class InfraredTraining(Training):
    def __init__(self, segmenter: Segmenter, loss: DiceFocal, optim: OptimSettings, steps: StepSettings) -> None:
        super().__init__(segmenter, InfraredMetrics(segmenter.settings.threshold, curves=()), optim, steps)
        self.loss = loss

    def losses(self, batch: SegBatch) -> tuple[Tensor, dict[str, Tensor]]:
        terms = self.loss(self.predictor.network(batch.images), batch.masks)
        return sum(terms.values(), batch.masks.new_zeros(())), terms
