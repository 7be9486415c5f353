"""Batches of infrared frames and masks."""

from torch import Tensor

from faintsight.core.batches import RequiredViews
from faintsight.datamodules.base import BaseDataModule
from faintsight.datamodules.datasets import entries
from faintsight.datamodules.infrared.augment import Augmenter, AugmentSettings
from faintsight.datamodules.infrared.benchmarks import Irstd1k, Mfirst, Sirst
from faintsight.datamodules.infrared.crops import InfraredCrops
from faintsight.datamodules.infrared.demo import InfraredDemo
from faintsight.datamodules.infrared.folder import InfraredSettings, InfraredSource, frame_digest
from faintsight.models.infrared.segmenter import SegmenterSettings


class InfraredDataModule(BaseDataModule):
    """Frames with masks, boxes or points. Training batches are SegBatch."""

    folder_source = InfraredSource
    named_sources = {"sirst": Sirst, "mfirst": Mfirst, "irstd1k": Irstd1k, "mfeu_demo": InfraredDemo}
    source_settings = InfraredSettings
    augment_settings = AugmentSettings
    digest_of = staticmethod(frame_digest)
    false_alarms: Tensor | None = None  # set by HardCrops

    @property
    def inference(self) -> SegmenterSettings:
        """The settings of the predictor that is trained or scored."""
        predictor = getattr(self.trainer and self.trainer.lightning_module, "predictor", None)
        return SegmenterSettings(robust=True) if predictor is None else predictor.settings

    @property
    def in_sequences(self) -> bool:
        return bool(self.inference.temporal)

    def training_set(self, views: RequiredViews) -> InfraredCrops:
        labelled = entries(list(self.sources.values()), "train")
        drawing = (self.transforms, self.seed, Augmenter(self.augment), self.inference, self.false_alarms)
        return InfraredCrops(labelled, list(self.unlabelled), *drawing)
