"""From an infrared frame to its mask and targets: normalise, tile, pad, run, threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Annotated, Any, NamedTuple, Self

import cv2
import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from faintsight.core.errors import UserError
from faintsight.core.images import to_grey
from faintsight.core.settings import ProperFraction, Settings
from faintsight.models.card import Card
from faintsight.models.inference import widen
from faintsight.models.infrared.blobs import find_blobs
from faintsight.models.infrared.loss import DiceFocal
from faintsight.models.infrared.mfeu import MFEUNet
from faintsight.models.losses import Loss, describe, named_terms
from faintsight.models.predictor import STRIDE, Predictor


class SegmenterSettings(Settings):
    threshold: ProperFraction = 0.5
    tile: Annotated[int, Field(ge=256, multiple_of=STRIDE)] = 1024
    flips: bool = False  # average the predictions of four mirror images


class Target(NamedTuple):
    x: float  # centroid; the first pixel's centre is (0, 0)
    y: float
    area: int
    score: float  # highest probability
    box: tuple[int, ...]  # xyxy, the end exclusive


@dataclass
class Segmentation:
    probabilities: np.ndarray  # (H, W) float32
    threshold: float

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.probabilities.astype(dtype or np.float32, copy=bool(copy))

    @cached_property
    def mask(self) -> np.ndarray:
        return self.probabilities > self.threshold

    @cached_property
    def targets(self) -> list[Target]:
        blobs = find_blobs(self.probabilities, np.array([self.threshold], np.float32))
        fields = (part.tolist() for part in (blobs.centroids, blobs.areas, blobs.peaks, blobs.boxes))
        return [Target(x, y, area, peak, tuple(box)) for (y, x), area, peak, box in zip(*fields, strict=True)]


def normalise(pixels: np.ndarray) -> np.ndarray:
    """(H, W) float32 luminance with mean 0 and deviation 1, so neither bit depth nor gain matters."""
    grey = to_grey(pixels)
    frame = grey.astype(np.float32) - np.float32(grey.min())
    mean, deviation = (value.item() for value in cv2.meanStdDev(frame))
    frame -= mean
    frame /= deviation or 1.0
    return frame


def pad_to(frame: np.ndarray, height: int, width: int) -> np.ndarray:
    """Mirror the frame beyond its lower and right edges until it has at least this size."""
    below, right = max(height - frame.shape[0], 0), max(width - frame.shape[1], 0)
    return cv2.copyMakeBorder(frame, 0, below, 0, right, cv2.BORDER_REFLECT_101)


class Span(NamedTuple):
    """One tile along one axis."""

    read: slice
    keep: slice  # in the frame
    inner: slice  # `keep`, in the tile


def spans(length: int, tile: int) -> list[Span]:
    """Overlapping tiles of one size, on the stride's grid, whose kept parts cover the axis once."""
    if length <= tile:
        return [Span(slice(0, length), slice(0, length), slice(0, length))]
    margin = max(tile // (6 * STRIDE), 2) * STRIDE  # Pixels at a tile's inner edges that only serve as context.
    count = -(-(length - 2 * margin) // (tile - 2 * margin))
    step = -(-(length - 2 * margin) // (count * STRIDE)) * STRIDE
    result = []
    for index in range(count):
        start = index * step
        low = start + margin if index else 0
        high = start + step + margin if index < count - 1 else length
        result.append(Span(slice(start, start + step + 2 * margin), slice(low, high), slice(low - start, high - start)))
    return result


def logit_maps(network: nn.Module, frames: Tensor) -> list[Tensor]:
    """A network's (B, 1, H, W) logits, followed by its side outputs if it has any."""
    outputs = network(frames)
    maps = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
    if not torch.jit.is_tracing() and not (maps and isinstance(maps[0], Tensor) and maps[0].shape == frames.shape):
        raise UserError(
            f"The network {type(network).__name__} returned {describe(outputs)} for frames of shape "
            f"{tuple(frames.shape)}. Return logits of that shape, or a list that starts with them."
        )
    return maps


class Probabilities(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, frames: Tensor) -> tuple[Tensor]:
        return (logit_maps(self.network, frames)[0].float().sigmoid(),)


class Segmenter(Predictor[Segmentation]):
    """Takes the frame's luminance, less its mean and over its standard deviation, mirrored below and to
    the right to multiples of 32. Pixels whose probability is above `threshold` are targets.
    """

    channels = 1
    prefers_bf16 = False  # Its 8 bits of precision would round a faint target in a 14-bit frame away.
    outputs = ("probabilities",)
    settings: SegmenterSettings

    def __init__(self, network: nn.Module, card: Card) -> None:
        super().__init__(Probabilities(network), card)
        self.settings = SegmenterSettings.parse(card.inference, "inference")

    def for_inference(self, device: torch.device | str) -> Self:
        super().for_inference(device)
        if self.device.type == "cpu" and isinstance(self.network, MFEUNet):
            widen(self.network)
        return self

    def loss_terms(self, images: Tensor, targets: Tensor, loss: Loss | None = None) -> dict[str, Tensor]:
        """The loss gets float32 logits, or the list with the side outputs if it sets `takes_side_outputs`."""
        maps, loss = [own.float() for own in logit_maps(self.network, images)], DiceFocal() if loss is None else loss
        with torch.autocast(images.device.type, enabled=False):
            return named_terms(loss, maps if getattr(loss, "takes_side_outputs", False) else maps[0], targets)

    def predict(self, images: Sequence[np.ndarray]) -> list[Segmentation]:
        frames = [normalise(image) for image in images]
        results = [np.empty_like(frame) for frame in frames]
        tiles, places = [], []
        for frame, result in zip(frames, results, strict=True):
            for down, across in product(*(spans(side, self.settings.tile) for side in frame.shape)):
                tile = frame[down.read, across.read]
                tiles.append(pad_to(tile, *(side + -side % STRIDE for side in tile.shape)))
                places.append((result[down.keep, across.keep], down.inner, across.inner))
        mirrors = [(), (0,), (1,), (0, 1)] if self.settings.flips else [()]
        for number, axes in enumerate(mirrors):
            outputs = self.run([np.flip(tile, axes)[..., None] for tile in tiles])
            for (place, rows, columns), (output,) in zip(places, outputs, strict=True):
                share = np.flip(output[0].cpu().numpy(), axes)[rows, columns] / len(mirrors)
                place[:] = place + share if number else share
        return [Segmentation(result, self.settings.threshold) for result in results]
