"""The fog task's training set: which images make a sample, in which fog, and where their pixels come from."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from faintsight.core.batches import Boxes, FogBatch, RequiredViews
from faintsight.core.images import to_rgb
from faintsight.datamodules.datasets import Entry, TrainingSet
from faintsight.datamodules.disk_cache import DiskCache
from faintsight.datamodules.fog.photometric import Photometric
from faintsight.datamodules.fog.photos import Photo, View, shrunk, shrunk_size
from faintsight.datamodules.fog.pseudo_labels import PseudoLabels
from faintsight.datamodules.fog.records import BoxRecord, no_boxes
from faintsight.datamodules.fog.scattering import Fog, Prior, draw_fog, draw_varied_fog
from faintsight.datamodules.fog.views import Views, ViewSettings, collate, make_views
from faintsight.datamodules.manifest import reading_name
from faintsight.datamodules.transforms import apply_transforms

MOSAIC_PARTS = 4


def _file(record: BoxRecord, view: View) -> Path:
    return record.twins.get(record.beta, record.image) if view == "foggy" else record.image


@dataclass
class FogCrops(TrainingSet):
    """Images and distance maps are decoded once, shrunk to the largest size that a crop needs, and kept on disk."""

    settings: ViewSettings
    required: RequiredViews
    foggy_labels: bool
    pseudo_labels: PseudoLabels | None = None

    def __post_init__(self) -> None:
        self.required = self.required._replace(clear=self.required.clear or not self.foggy_labels)
        self.photometric, self.source_settings = Photometric(), self.entries[0][0].settings
        expected = () if self.transforms else (own for entry in self.entries for own in self._arrays(entry))
        self.stored = DiskCache(expected, self.source_settings.disk_cache_mb)

    def _name(self, record: BoxRecord, longest: int, *files: Path) -> str:
        return reading_name(*files, settings=(self.source_settings.stretch, shrunk_size(record.size or (), longest)))

    def _arrays(self, entry: Entry) -> Iterator[tuple[str, int]]:
        (source, record), longest = entry, self.settings.longest
        views: list[tuple[View, int]] = [("foggy", longest), ("clear" if self.required.clear else "foggy", longest)]
        views += [(self.required.high, 2 * longest)] if self.required.high else []
        for file, side in dict.fromkeys((_file(record, view), side) for view, side in views):
            yield self._name(record, side, file), 3 * math.prod(shrunk_size(record.size, side))
        if record.generated_fog and (files := source.distance_files(record)):
            yield self._name(record, longest, *files), 2 * math.prod(shrunk_size(record.size, longest))

    def _distance(self, entry: Entry) -> np.ndarray | Prior:
        (source, record), longest = entry, self.settings.longest

        def measured() -> np.ndarray:
            metres = source.distance(record)
            return np.empty(0) if isinstance(metres, str) else shrunk(metres, longest).astype(np.float16)

        files = source.distance_files(record)
        metres = self.stored.get(self._name(record, longest, *files), measured) if files else np.empty(0)
        return metres.astype(np.float32) if metres.size else source.settings.prior

    def _fog(self, entry: Entry, rng: np.random.Generator) -> Fog | None:
        if not entry[1].generated_fog:
            return None
        varied = self.settings.varied_fog and rng.random() < self.settings.varied_fog
        return (draw_varied_fog if varied else draw_fog)(entry[1].beta, self._distance(entry), rng)

    def _whole(self, clear: np.ndarray, foggy: np.ndarray, truth: Boxes, rng: np.random.Generator) -> Photo:
        """Images that are at hand, after the user's transforms."""
        if self.transforms:
            seed, reads_clear = int(rng.integers(1 << 32)), self.required.clear or self.required.high == "clear"
            foggy, moved = apply_transforms(self.transforms, foggy, truth, seed)
            clear, truth = apply_transforms(self.transforms, clear, truth, seed)[0] if reads_clear else foggy, moved
        return Photo.of(clear, foggy, truth)

    def _photo(self, entry: Entry, rng: np.random.Generator) -> tuple[Photo, np.random.Generator]:
        """A labelled image, and the generator that places it."""
        (source, record), (fog_rng, view_rng) = entry, rng.spawn(2)
        fog = self._fog(entry, fog_rng)
        if self.transforms:
            clear, foggy = source.pixels(record.image), source.pixels(_file(record, "foggy"))
            return self._whole(clear, fog.over(foggy) if fog else foggy, record.truth, view_rng), view_rng

        def pixels(view: View, longest: int) -> np.ndarray:
            file = _file(record, view)
            return self.stored.get(self._name(record, longest, file), lambda: shrunk(source.pixels(file), longest))

        return Photo(record.size, pixels, record.truth, fog), view_rng

    def _pseudo_labelled(self, pool: PseudoLabels, rng: np.random.Generator) -> tuple[Photo, np.random.Generator]:
        image = pool.photos[number := int(rng.integers(len(pool.photos)))]()
        return self._whole(image, image, pool.truth(number), rng), rng

    def _sample(self, entry: Entry, rng: np.random.Generator) -> Views:
        parts, pool = MOSAIC_PARTS if rng.random() < self.settings.mosaic else 1, self.pseudo_labels
        if pool and pool.labelled and rng.random() < pool.share:
            photos = [self._pseudo_labelled(pool, rng) for _ in range(parts)]
        else:
            others = [self.entries[index] for index in rng.integers(len(self.entries), size=parts - 1).tolist()]
            photos = [self._photo(own, rng) for own in (entry, *others)]
        views = make_views(photos, self.settings, self.required)
        if rng.random() >= self.settings.photometric:
            return views
        seed = int(rng.integers(1 << 31))
        worn = {"foggy": True, "clear": not self.foggy_labels, "high": False}
        images: dict[str, Any] = {name: getattr(views, name) for name in worn}
        images |= {name: self.photometric(own, seed, worn[name]) for name, own in images.items() if own is not None}
        return views._replace(**images)

    def labelled_batch(self, drawn: Sequence[tuple[Entry, np.random.Generator]]) -> FogBatch:
        return collate([self._sample(entry, rng) for entry, rng in drawn])._replace(foggy_labels=self.foggy_labels)

    def unlabelled_batch(self, drawn: Sequence[tuple[np.ndarray, np.random.Generator]]) -> Tensor:
        images = ((to_rgb(image, self.source_settings.stretch), rng) for image, rng in drawn)
        photos = ((self._whole(image, image, no_boxes(), rng), rng) for image, rng in images)
        return collate([make_views([photo], self.settings, RequiredViews()) for photo in photos]).foggy
