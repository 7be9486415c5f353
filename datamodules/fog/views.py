"""The aligned clear, foggy and high-resolution views of one training sample."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat

from faintsight.core.batches import MIN_VISIBLE, Boxes, BoxTargets, FogBatch, RequiredViews
from faintsight.core.settings import Fraction, Settings
from faintsight.datamodules.fog.photos import Photo, Placement, View
from faintsight.models.fog.detector import PAD_VALUE
from faintsight.models.fog.encoder import STRIDES
from faintsight.models.predictor import STRIDE

Side = Annotated[int, Field(ge=64, le=4096, multiple_of=STRIDE)]


class ViewSettings(Settings):
    size: Annotated[int, Field(ge=64, le=4096)] = 608  # the longer side that images are scaled to
    crop: tuple[Side, Side] = (608, 608)  # height and width of what the network trains on
    zoom: NonNegativeFloat = 0.0  # images are scaled by up to 1 + zoom, either way
    flips: bool = True
    mosaic: Fraction = 0.0  # share of the crops that are put together from four images
    photometric: Fraction = 0.0  # share whose colour changes, and which may get blur, noise or compression
    varied_fog: Fraction = 0.0  # share of the generated fog whose density and colour are drawn from a wide range

    @property
    def longest(self) -> int:
        """The longer side of an image at the greatest zoom."""
        return math.ceil(self.size * (1 + self.zoom))


class Views(NamedTuple):
    foggy: np.ndarray
    clear: np.ndarray | None
    high: np.ndarray | None
    window: tuple[int, int]
    truth: Boxes


def _place(photo: Photo, region: np.ndarray, settings: ViewSettings, rng: np.random.Generator) -> Placement:
    scale = settings.size * (1 + settings.zoom) ** rng.uniform(-1, 1) / max(photo.size)
    size, flip = np.rint(np.multiply(photo.size, scale)).astype(int).clip(1), rng.random() < 0.5 and settings.flips
    spare = size - (region[2:] - region[:2])
    return Placement(size, flip, region[:2] - rng.integers(np.minimum(spare, 0), np.maximum(spare, 0) + 1), region)


def _shown(photo: Photo, place: Placement) -> Boxes:
    """The photo's objects on the canvas. One that is mostly cut off becomes an ignored region."""
    boxes = photo.truth.boxes * np.tile(place.size / photo.size, 2)
    if place.flip:
        boxes[:, [0, 2]] = place.size[0] - boxes[:, [2, 0]]
    boxes += np.tile(place.origin, 2)
    visible = boxes.clip(np.tile(place.region[:2], 2), np.tile(place.region[2:], 2))
    before, after = ((box[:, 2:] - box[:, :2]).prod(1) for box in (boxes, visible))
    shown = Boxes(visible, photo.truth.labels, photo.truth.ignored | (after < MIN_VISIBLE * before), after)
    return Boxes(*(part[after > 0] for part in shown))


def make_views(
    photos: Sequence[tuple[Photo, np.random.Generator]], settings: ViewSettings, required: RequiredViews
) -> Views:
    """One scale, flip, pad and crop for all views. What is drawn depends on neither `required` nor the labels.

    Args:
        photos: one, or the four of a mosaic, each with the generator that places it.
    """
    (height, width), first = settings.crop, photos[0][1]
    regions = [(0, 0, width, height)]
    if len(photos) > 1:
        x, y = (round(side * first.uniform(0.3, 0.7)) for side in (width, height))
        regions = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
    placed = [
        (photo, _place(photo, np.array(region), settings, rng))
        for (photo, rng), region in zip(photos, regions, strict=True)
    ]
    window = first.integers(np.array([width, height]) // 2 // STRIDES[0] + 1) * STRIDES[0]

    def painted(view: View, high: bool = False) -> np.ndarray:
        canvas = np.full((height, width, 3), PAD_VALUE, np.uint8)
        for photo, place in placed:
            photo.paint(canvas, view, place.doubled(window) if high else place, (1 + high) * settings.longest)
        return canvas

    return Views(
        painted("foggy"),
        painted("clear") if required.clear else None,
        painted(required.high, high=True) if required.high else None,
        (int(window[1]), int(window[0])),
        Boxes(*map(np.concatenate, zip(*(_shown(*own) for own in placed), strict=True))),
    )


def collate(views: Sequence[Views]) -> FogBatch:
    def stack(images: list[np.ndarray | None]) -> torch.Tensor | None:
        present = [image for image in images if image is not None]
        return torch.from_numpy(np.stack(present)).permute(0, 3, 1, 2) if present else None

    shape = (len(views), max(1, *(len(view.truth.labels) for view in views)))
    boxes, labels, ignored = np.zeros((*shape, 4), np.float32), np.full(shape, -1), np.zeros(shape, bool)
    for row, view in enumerate(views):
        for padded, values in zip((boxes, labels, ignored), view.truth, strict=False):
            padded[row, : len(values)] = values
    foggy = stack([view.foggy for view in views])
    assert foggy is not None
    return FogBatch(
        foggy,
        stack([view.clear for view in views]),
        stack([view.high for view in views]),
        [view.window for view in views],
        BoxTargets(*map(torch.from_numpy, (boxes, labels, ignored))),
    )
