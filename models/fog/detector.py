"""From a colour image to its boxes: scale, pad, run, suppress, map back."""

from collections.abc import Sequence
from itertools import batched, chain, islice
from typing import Annotated, Any, Literal, Self

import cv2
import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torchvision.ops import batched_nms

from faintsight.core.batches import BoxTargets, Detections
from faintsight.core.errors import UserError
from faintsight.core.images import to_rgb
from faintsight.core.settings import Fraction, Settings
from faintsight.models.card import Card
from faintsight.models.fog.tiles import Tile, tiles
from faintsight.models.losses import Loss, named_terms
from faintsight.models.predictor import STRIDE, Predictor

PAD_VALUE = 114
VIEWS = 16  # images or tiles that are prepared at a time
CANDIDATES = 1500  # The best boxes of an image that go into NMS.


class DetectorSettings(Settings):
    size: Annotated[int, Field(ge=64, le=4096)]  # the longer side that images are scaled to
    # The side of the tiles of an image more than twice as long. New models store one; those that do not take none.
    tile: Annotated[int, Field(ge=64)] | Literal[False] = False
    threshold: Fraction = 0.001
    nms_iou: Fraction = 0.6
    max_detections: PositiveInt = 300  # of an image, or of each of its tiles
    stretch: bool = False  # of deep images, as in `to_rgb`. New models store true; those of release 0.2.0 lack it.
    temporal: bool | None = None  # whether boxes are linked to tracks; by default in videos, stacks and streams


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if size[0] < image.shape[1] else cv2.INTER_LINEAR)


class Candidates(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        boxes, scores = self.network(images)
        return boxes, scores


class Detector(Predictor[Detections]):
    """Takes RGB in [0, 255], scaled to the longer side `size` and padded with 114 below and to the right
    to multiples of 32. Of the xyxy boxes, those that score above `threshold` go through NMS by class. An image
    more than twice as long as `tile` is also predicted in overlapping tiles of that side.
    """

    channels = 3
    prefers_bf16 = True
    outputs = ("boxes", "scores")
    settings: DetectorSettings

    def __init__(self, network: nn.Module, card: Card) -> None:
        super().__init__(Candidates(network), card)
        self.settings = DetectorSettings.parse(card.inference, "inference")
        self.multiple: int = getattr(network, "multiple", STRIDE)  # that an input's sides are padded to

    def for_inference(self, device: torch.device | str) -> Self:
        super().for_inference(device)
        if self.bf16:
            from faintsight.models.fog.encoder import Encoder  # It imports timm, which an exported model does without.

            for part in self.modules():
                if isinstance(part, Encoder):
                    part.round_to_bf16()
        return self

    def loss_terms(self, images: Tensor, targets: BoxTargets, loss: Loss | None = None) -> dict[str, Tensor]:
        """Without a loss, the network's own. A loss gets the network's candidate boxes and scores."""
        network: Any = self.network
        if loss is None:
            return dict(network.learn(images.float(), targets)[0])
        if not getattr(network, "takes_loss", True):
            raise UserError(
                f"model={self.card.network} computes its losses itself and takes no other. Leave out loss=."
            )
        return named_terms(loss, network(images.float()), targets)

    def predict(self, images: Sequence[np.ndarray]) -> list[Detections]:
        photos = [to_rgb(image, self.settings.stretch) for image in images]
        plans = [tiles(photo.shape[1], photo.shape[0], self.settings.tile) for photo in photos]
        views = ((photo, tile) for photo, plan in zip(photos, plans, strict=True) for tile in plan)
        found = chain.from_iterable(map(self._predict_views, batched(views, VIEWS, strict=False)))
        return [
            self._merged(list(islice(found, len(plan))), plan, *photo.shape[1::-1]) if plan[1:] else next(found)
            for photo, plan in zip(photos, plans, strict=True)
        ]

    def _predict_views(self, views: Sequence[tuple[np.ndarray, Tile]]) -> list[Detections]:
        """The boxes in each tile of an image, in the tile's own pixels."""
        inputs, sizes = [], []
        for photo, ((left, top, right, bottom), side, _) in views:
            original = (right - left, bottom - top)
            width, height = (max(round(own * (self.settings.size / side)), 1) for own in original)
            scaled, padding = (
                resize(photo[top:bottom, left:right], (width, height)),
                (0, -height % self.multiple, 0, -width % self.multiple),
            )
            inputs.append(cv2.copyMakeBorder(scaled, *padding, cv2.BORDER_CONSTANT, value=(PAD_VALUE,) * 3))
            sizes.append(((width, height), original))
        return [self._select(boxes, scores, *own) for (boxes, scores), own in zip(self.run(inputs), sizes, strict=True)]

    def _merged(self, found: list[Detections], plan: list[Tile], width: int, height: int) -> Detections:
        parts = []
        for own, tile in zip(found, plan, strict=True):
            moved = own._replace(boxes=(own.boxes + tile.box[:2] * 2).round(2))
            counted = tile.counted(moved.boxes, width, height)
            parts.append([part[counted] for part in moved])
        merged = Detections(*map(np.concatenate, zip(*parts, strict=True)))
        kept = batched_nms(*map(torch.from_numpy, merged), self.settings.nms_iou).numpy()
        return Detections(*(part[kept] for part in merged))

    def _select(self, boxes: Tensor, scores: Tensor, seen: tuple[int, ...], original: tuple[int, ...]) -> Detections:
        settings, classes = self.settings, scores.shape[1]
        best, places = scores.flatten().topk(min(max(CANDIDATES, settings.max_detections), scores.numel()))
        best, places = best[best > settings.threshold], places[best > settings.threshold]
        boxes, labels = boxes[places // classes].clamp(min=0).minimum(boxes.new_tensor(seen * 2)), places % classes
        kept = batched_nms(boxes, best, labels, settings.nms_iou)[: settings.max_detections]
        corners, confidences = (values[kept].cpu().to(torch.float64).numpy() for values in (boxes, best))
        # Rounded here, so that what is scored is exactly what is written.
        mapped = (corners * np.tile(np.divide(original, seen), 2)).round(2)
        whole = (mapped[:, 2:] > mapped[:, :2]).all(1)
        return Detections(mapped[whole], confidences.round(6)[whole], labels[kept].cpu().numpy()[whole])
