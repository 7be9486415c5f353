"""The aligned clear, foggy and high-resolution views of one training sample."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat

from faintsight.core.batches import MIN_VISIBLE, Boxes, BoxTargets, FogBatch, RequiredViews
from faintsight.core.settings import Settings
from faintsight.models.fog.detector import PAD_VALUE, resize, scaled_size
from faintsight.models.fog.encoder import STRIDES
from faintsight.models.predictor import STRIDE

Side = Annotated[int, Field(ge=64, le=4096, multiple_of=STRIDE)]


class ViewSettings(Settings):
    size: Annotated[int, Field(ge=64, le=4096)] = 608  # the longer side that images are scaled to
    crop: tuple[Side, Side] = (608, 608)  # height and width of what the network trains on
    zoom: NonNegativeFloat = 0.0  # images are scaled by up to 1 + zoom, either way
    flips: bool = True


class Views(NamedTuple):
    foggy: np.ndarray
    clear: np.ndarray | None
    high: np.ndarray | None
    window: tuple[int, int]
    truth: Boxes


def _cut(image: np.ndarray, size: np.ndarray, flip: bool, corner: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The part of the scaled, flipped image that starts at the xy `corner`, padded where it leaves the image."""
    scaled = resize(image, (int(size[0]), int(size[1])))[:, :: -1 if flip else 1]
    (left, top), (x, y) = corner.clip(0), (-corner).clip(0)
    part = scaled[top : top + max(shape[0] - y, 0), left : left + max(shape[1] - x, 0)]
    canvas = np.full((*shape, 3), PAD_VALUE, np.uint8)
    canvas[y : y + part.shape[0], x : x + part.shape[1]] = part
    return canvas


def make_views(
    clear: np.ndarray,
    foggy: np.ndarray,
    truth: Boxes,
    settings: ViewSettings,
    required: RequiredViews,
    rng: np.random.Generator,
) -> Views:
    """One scale, flip, pad and crop for all views. What is drawn depends on neither `required` nor the labels."""
    size = np.array(scaled_size(clear, settings.size * (1 + settings.zoom) ** rng.uniform(-1, 1)))
    flip, canvas = rng.random() < 0.5 and settings.flips, np.array(settings.crop[::-1])
    corner = rng.integers(np.minimum(size - canvas, 0), np.maximum(size - canvas, 0) + 1)
    window = rng.integers(canvas // 2 // STRIDES[0] + 1) * STRIDES[0]

    boxes = truth.boxes * np.tile(size / clear.shape[1::-1], 2)
    if flip:
        boxes[:, [0, 2]] = size[0] - boxes[:, [2, 0]]
    boxes -= np.tile(corner, 2)
    visible = boxes.clip(0, np.tile(canvas, 2))
    before, after = ((box[:, 2:] - box[:, :2]).prod(1) for box in (boxes, visible))
    shown = Boxes(visible, truth.labels, truth.ignored | (after < MIN_VISIBLE * before), after)

    source = {"foggy": foggy, "clear": clear, None: None}[required.high]
    return Views(
        _cut(foggy, size, flip, corner, settings.crop),
        _cut(clear, size, flip, corner, settings.crop) if required.clear else None,
        None if source is None else _cut(source, 2 * size, flip, 2 * (corner + window), settings.crop),
        (int(window[1]), int(window[0])),
        Boxes(*(part[after > 0] for part in shown)),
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
