"""From an infrared frame to its mask and targets: normalise, tile, pad, run, threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Annotated, Any, Literal, NamedTuple, Self

import cv2
import numpy as np
import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn

from faintsight.core.errors import UserError, log
from faintsight.core.settings import ProperFraction, Settings
from faintsight.models.card import Card
from faintsight.models.inference import widen
from faintsight.models.infrared.blobs import find_blobs
from faintsight.models.infrared.frames import Scene, as_it_is, mended, statistics
from faintsight.models.infrared.loss import DiceFocal
from faintsight.models.infrared.mfeu import MFEUNet
from faintsight.models.infrared.polarity import BACKGROUND, either_polarity
from faintsight.models.infrared.small import SmallUNet
from faintsight.models.infrared.tiles import pad_to, spans
from faintsight.models.losses import Loss, describe, named_terms
from faintsight.models.predictor import STRIDE, Predictor

POLARITY_CHECKS = 12  # frames without a target that are searched for a dark one


class SegmenterSettings(Settings):
    threshold: ProperFraction = 0.5
    tile: Annotated[int, Field(ge=256, multiple_of=STRIDE)] = 1024
    flips: bool = False  # average the predictions of four mirror images
    robust: bool = False  # mend the sensor's faults first; weights that do not state it were trained without
    polarity: Literal["bright", "dark", "both"] = "bright"
    min_area: PositiveInt = 1  # pixels
    max_area: PositiveInt | None = None
    temporal: bool | None = None  # whether earlier frames are used; by default in videos, stacks and streams
    faint_odds: Annotated[float, Field(gt=0, le=1)] = 0.005  # of a confirmed track's target, over those of `threshold`

    @model_validator(mode="after")
    def _areas_are_ordered(self) -> Self:
        if self.max_area is not None and self.max_area < self.min_area:
            raise UserError(f"inference.max_area={self.max_area} is below min_area={self.min_area}. Swap them.")
        return self

    def lowered(self, factor: float) -> float:
        """The threshold with its odds multiplied by this factor."""
        return self.threshold * factor / (1 - self.threshold * (1 - factor))

    def takes_area(self, areas: np.ndarray) -> np.ndarray:
        return (areas >= self.min_area) & (areas <= (self.max_area or np.inf))

    def scene(self, pixels: np.ndarray) -> Scene:
        """The scene of a frame as `read_image` gives it."""
        grey, window = mended(pixels) if self.robust else as_it_is(pixels)
        return self.measured(grey)._replace(window=window)

    def measured(self, grey: np.ndarray) -> Scene:
        """(H, W) pixels with their statistics. Dark targets get a negative deviation, which turns them bright."""
        floor, mean, deviation = statistics(grey, self.robust)
        return Scene(grey, np.s_[0:, 0:], floor, mean, -deviation if self.polarity == "dark" else deviation)


class Target(NamedTuple):
    x: float  # centroid; the first pixel's centre is (0, 0)
    y: float
    area: int
    score: float  # highest probability
    box: tuple[int, ...]  # xyxy, the end exclusive


class Observation(NamedTuple):
    """What the network saw in one frame, before any threshold. Both maps are (H, W) float32."""

    frame: np.ndarray  # standardised; a border repeats the scene's edge
    probabilities: np.ndarray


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
    the right to multiples of 32. Pixels whose probability is above `threshold` are targets. With `robust`, a flat
    border is cut off and dead or hot pixels and lines are filled first, and the statistics are those of the frame
    with its far outliers clipped; clean frames need none of that. `polarity` dark negates the input, and both
    takes, at each pixel, the result for the stronger kind of spot within 7 pixels.
    """

    channels = 1
    prefers_bf16 = False  # Its 8 bits of precision would round a faint target in a 14-bit frame away.
    repairs_nan = True
    outputs = ("probabilities",)
    settings: SegmenterSettings

    def __init__(self, network: nn.Module, card: Card) -> None:
        super().__init__(Probabilities(network), card)
        self.settings = SegmenterSettings.parse(card.inference, "inference")
        self.polarity_checks = 0

    def for_inference(self, device: torch.device | str) -> Self:
        super().for_inference(device)
        learnt = any(True for _ in self.parameters())  # A filter finds something in any frame.
        self.polarity_checks = POLARITY_CHECKS if learnt and self.settings.polarity == "bright" else 0
        if self.device.type == "cpu" and isinstance(self.network, MFEUNet | SmallUNet):
            widen(self.network)
        return self

    def loss_terms(self, images: Tensor, targets: Tensor, loss: Loss | None = None) -> dict[str, Tensor]:
        """The loss gets float32 logits, or the list with the side outputs if it sets `takes_side_outputs`."""
        return self.terms_of(logit_maps(self.network, images), targets, loss)

    def terms_of(self, logits: list[Tensor], targets: Tensor, loss: Loss | None) -> dict[str, Tensor]:
        maps, loss = [own.float() for own in logits], DiceFocal() if loss is None else loss
        with torch.autocast(targets.device.type, enabled=False):
            return named_terms(loss, maps if getattr(loss, "takes_side_outputs", False) else maps[0], targets)

    def predict(self, images: Sequence[np.ndarray]) -> list[Segmentation]:
        maps = (self._within_areas(seen.probabilities) for seen in self.observe(images))
        return [Segmentation(own, self.settings.threshold) for own in maps]

    def probabilities(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        """An (H, W) float32 map for each image, before the threshold and the limits on area. A border gets 0."""
        return [seen.probabilities for seen in self._observed(images)]

    def observe(self, images: Sequence[np.ndarray]) -> list[Observation]:
        """The network's input and output for each frame, for `predict` or `TemporalFilter` to decide on."""
        results = self._observed(images)
        for seen in results:
            if self.polarity_checks > 0 and seen.probabilities.max() <= self.settings.threshold:
                self._check_polarity(seen.frame)
        return results

    def _observed(self, images: Sequence[np.ndarray]) -> list[Observation]:
        scenes = [self.settings.scene(image) for image in images]
        frames = [scene.standardised() for scene in scenes]
        maps = self._tiled(frames)
        if self.settings.polarity == "both":
            maps = list(map(either_polarity, frames, maps, self._tiled([-frame for frame in frames]), strict=True))
        results = []
        for image, scene, frame, own in zip(images, scenes, frames, maps, strict=True):
            if own.shape != image.shape[:2]:
                sides = zip(scene.window, image.shape[:2], strict=True)
                border = [(part.start, side - part.indices(side)[1]) for part, side in sides]
                frame, own = np.pad(frame, border, "edge"), np.pad(own, border)
            results.append(Observation(frame, own))
        return results

    def _within_areas(self, probabilities: np.ndarray) -> np.ndarray:
        if self.settings.min_area == 1 and self.settings.max_area is None:
            return probabilities
        mask = (probabilities > self.settings.threshold).view(np.uint8)
        _, numbers, stats, _ = cv2.connectedComponentsWithStats(mask, connectivity=8)
        kept = self.settings.takes_area(stats[:, cv2.CC_STAT_AREA])
        kept[0] = True  # the background
        return probabilities * kept[np.asarray(numbers, int)]

    def _check_polarity(self, frame: np.ndarray) -> None:
        """Tell the user, once, if the darkest spot of a frame without targets would be a target in the negative."""
        self.polarity_checks -= 1
        contrast = cv2.blur(frame, (3, 3)) - cv2.blur(frame, BACKGROUND)
        darkest, brightest, (column, row), _ = cv2.minMaxLoc(contrast)
        around = -frame[max(row - 64, 0) : row + 64, max(column - 64, 0) : column + 64]
        if -darkest > brightest and self._tiled([around])[0].max() > self.settings.threshold:
            self.polarity_checks = 0
            log.warning(
                "A frame has no bright target but a dark one, so it seems to be black-hot. To find those, set "
                "inference.polarity=dark, or both."
            )

    def _tiled(self, frames: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The network's probabilities for standardised frames of any size."""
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
        return results
