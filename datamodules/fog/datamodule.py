"""Batches of colour images and boxes, in aligned clear, foggy and high-resolution views."""

import copy
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from torch import Tensor

from faintsight.core.batches import Boxes, FogBatch, RequiredViews
from faintsight.core.errors import UserError
from faintsight.core.images import to_rgb
from faintsight.datamodules.base import BaseDataModule
from faintsight.datamodules.datasets import Entry, TrainingSet, entries
from faintsight.datamodules.disk_cache import DiskCache
from faintsight.datamodules.fog.cityscapes import Cityscapes
from faintsight.datamodules.fog.demo import FogDemo
from faintsight.datamodules.fog.folder import FoggedCoco, FogSettings, FogSource, photo_digest
from faintsight.datamodules.fog.records import no_boxes
from faintsight.datamodules.fog.views import Views, ViewSettings, collate, make_views
from faintsight.datamodules.transforms import apply_transforms


@dataclass
class FogCrops(TrainingSet):
    settings: ViewSettings
    required: RequiredViews
    foggy_labels: bool
    stored: DiskCache

    def views(
        self, clear: np.ndarray, foggy: np.ndarray, truth: Boxes, required: RequiredViews, rng: np.random.Generator
    ) -> Views:
        if self.transforms:
            seed = int(rng.integers(1 << 32))
            reads_clear = required.clear or required.high == "clear"
            foggy, moved = apply_transforms(self.transforms, foggy, truth, seed)
            clear, truth = apply_transforms(self.transforms, clear, truth, seed)[0] if reads_clear else foggy, moved
        return make_views(clear, foggy, truth, self.settings, required, rng)

    def labelled_batch(self, drawn: Sequence[tuple[Entry, np.random.Generator]]) -> FogBatch:
        required, views = self.required._replace(clear=self.required.clear or not self.foggy_labels), []
        for (source, scene), rng in drawn:
            clear = self.stored.get(source.stored_name(scene), partial(source.pixels, scene.image))
            fog_rng, view_rng = rng.spawn(2)
            views.append(self.views(clear, source.foggy(scene, clear, fog_rng), scene.truth, required, view_rng))
        return collate(views)._replace(foggy_labels=self.foggy_labels)

    def unlabelled_batch(self, drawn: Sequence[tuple[np.ndarray, np.random.Generator]]) -> Tensor:
        photos = ((to_rgb(image, self.entries[0][0].settings.stretch), rng) for image, rng in drawn)
        return collate([self.views(photo, photo, no_boxes(), RequiredViews(), rng) for photo, rng in photos]).foggy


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
        expected = ((source.stored_name(scene), 3 * math.prod(scene.size)) for source, scene in labelled)
        stored = DiskCache(expected, self.main.settings.disk_cache_mb)
        return FogCrops(
            labelled, list(self.unlabelled), self.transforms, self.seed, self.augment, views, self.foggy_labels, stored
        )

    def for_teacher(self, clear: bool, scale: int) -> Self:
        """The same labelled images, not read again: clear or in the same fog, and `scale` times as large."""
        other = copy.copy(self)
        if clear:
            other.sources = {name: source.at_density(0.0) for name, source in self.sources.items()}
            other.main = next(iter(other.sources.values()))
        other.augment = self.augment.model_copy(update={"size": scale * self.augment.size})
        other.foggy_labels, other.unlabelled, other.limits = True, {}, dict(self.limits)
        return other
