"""Batches of infrared frames and masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from faintsight.core.batches import RequiredViews, SegBatch
from faintsight.core.images import to_grey
from faintsight.datamodules.base import BaseDataModule
from faintsight.datamodules.datasets import Entry, TrainingSet, entries
from faintsight.datamodules.infrared.augment import Augmenter, AugmentSettings
from faintsight.datamodules.infrared.benchmarks import Irstd1k, Mfirst, Sirst
from faintsight.datamodules.infrared.demo import InfraredDemo
from faintsight.datamodules.infrared.folder import InfraredSource
from faintsight.datamodules.source import SourceSettings
from faintsight.datamodules.transforms import apply_transforms
from faintsight.models.infrared.blobs import mask_blobs
from faintsight.models.infrared.segmenter import normalise


def _stack(crops: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(crops))[:, None].float()


@dataclass
class InfraredCrops(TrainingSet):
    augmenter: Augmenter

    def crop(
        self, frame: np.ndarray, mask: np.ndarray, targets: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """A normalised crop and its mask, from an (H, W) frame as it was read and its targets' xyxy boxes."""
        if self.transforms:
            frame = cv2.normalize(frame, np.empty(0), 0, 1, cv2.NORM_MINMAX, cv2.CV_32F).clip(0, 1)
            frame, mask = apply_transforms(self.transforms, frame, mask, int(rng.integers(1 << 32)))
            frame, mask = frame.astype(np.float32), np.ascontiguousarray(mask > 0)
            targets = mask_blobs(mask).boxes
        return self.augmenter((normalise(frame), mask, targets), rng)

    def labelled_batch(self, drawn: Sequence[tuple[Entry, np.random.Generator]]) -> SegBatch:
        crops = [self.crop(*source.load(record), record.targets, rng) for (source, record), rng in drawn]  # type: ignore[call-arg]
        return SegBatch(_stack([frame for frame, _ in crops]), _stack([mask for _, mask in crops]))

    def unlabelled_batch(self, drawn: Sequence[tuple[np.ndarray, np.random.Generator]]) -> Tensor:
        no_targets = np.zeros((0, 4), int)
        return _stack(
            [self.crop(to_grey(image), np.zeros(image.shape[:2], bool), no_targets, rng)[0] for image, rng in drawn]
        )


class InfraredDataModule(BaseDataModule):
    """Frames with masks. Training batches are SegBatch."""

    folder_source = InfraredSource
    named_sources = {"sirst": Sirst, "mfirst": Mfirst, "irstd1k": Irstd1k, "mfeu_demo": InfraredDemo}
    source_settings = SourceSettings
    augment_settings = AugmentSettings
    convert = staticmethod(to_grey)

    def training_set(self, views: RequiredViews) -> InfraredCrops:
        labelled = entries(list(self.sources.values()), "train")
        return InfraredCrops(labelled, list(self.unlabelled), self.transforms, self.seed, Augmenter(self.augment))
