"""Batches of colour images and boxes, in aligned clear, foggy and high-resolution views."""

import copy
import os
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from faintsight.core.batches import RequiredViews
from faintsight.core.errors import UserError
from faintsight.datamodules.base import BaseDataModule
from faintsight.datamodules.datasets import entries
from faintsight.datamodules.fog.cityscapes import Cityscapes
from faintsight.datamodules.fog.crops import FogCrops
from faintsight.datamodules.fog.demo import FogDemo
from faintsight.datamodules.fog.folder import FoggedCoco, FogSettings, FogSource, photo_digest
from faintsight.datamodules.fog.pseudo_labels import PseudoLabels
from faintsight.datamodules.fog.records import BoxRecord
from faintsight.datamodules.fog.views import ViewSettings


def _foggy_view(source: FogSource, record: BoxRecord) -> np.ndarray:
    return source.load(record)[0]


class FogDataModule(BaseDataModule):
    """Images with boxes, in published or generated fog. Training batches are FogBatch.

    Args:
        foggy_labels: whether boxes are learnt from the foggy view; otherwise from the clear one alone.
    """

    folder_source = FogSource
    named_sources = {"cityscapes": Cityscapes, "coco": FoggedCoco, "fog_demo": FogDemo}
    source_settings = FogSettings
    augment_settings = ViewSettings
    digest_of = staticmethod(photo_digest)
    pseudo_labels: PseudoLabels | None = None  # set by self-training

    def __init__(self, root: str | os.PathLike[str], foggy_labels: bool = True, **settings: Any) -> None:
        super().__init__(root, **settings)
        if not isinstance(foggy_labels, bool):
            raise UserError(f"data.foggy_labels={foggy_labels} is not valid. Choose from: true, false.")
        self.foggy_labels = foggy_labels
        self._require_clear_images()

    def _require_clear_images(self) -> None:
        if self.main.settings.already_foggy and not self.foggy_labels:
            raise UserError("data.already_foggy=true leaves no clear image to learn from. Set data.foggy_labels=true.")

    def training_set(self, views: RequiredViews) -> FogCrops:
        self._require_clear_images()  # A fogged copy is known as one only once it is read.
        labelled = entries(list(self.sources.values()), "train")
        unlabelled = [] if self.pseudo_labels else list(self.unlabelled)
        drawing = (self.transforms, self.seed, self.augment, views, self.foggy_labels, self.pseudo_labels)
        return FogCrops(labelled, unlabelled, *drawing)

    def inference_settings(self) -> dict[str, Any]:
        """A tile is as large as the usual training image, so that objects have the size that they were learnt at."""
        usual = statistics.median_low(max(record.size) for record in self.main.splits["train"])
        return {"size": self.augment.size, "tile": min(max(usual, self.augment.size), 2 * self.augment.size)}

    def photos(self) -> list[Callable[[], np.ndarray]]:
        """The foggy images whose labels are not learnt from: `unlabelled`, or else the training images' foggy views."""
        if self.unlabelled:
            return [partial(self.main.pixels, path) for path in self.unlabelled]
        return [partial(_foggy_view, *entry) for entry in entries(list(self.sources.values()), "train")]

    def for_teacher(self, clear: bool, scale: int) -> Self:
        """The same labelled images, not read again: clear or in the same fog, and `scale` times as large."""
        other = copy.copy(self)
        if clear:
            other.sources = {name: source.at_density(0.0) for name, source in self.sources.items()}
            other.main = next(iter(other.sources.values()))
        other.augment = self.augment.model_copy(update={"size": scale * self.augment.size})
        other.foggy_labels, other.unlabelled, other.limits = True, {}, dict(self.limits)
        return other
