"""From a colour image to its boxes: scale, pad, run, suppress, map back."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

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
from faintsight.models.losses import Loss, named_terms
from faintsight.models.predictor import STRIDE, Predictor

PAD_VALUE = 114
CANDIDATES = 1500  # The best boxes of an image that go into NMS.


class DetectorSettings(Settings):
    size: Annotated[int, Field(ge=64, le=4096)]  # the longer side that images are scaled to
    threshold: Fraction = 0.001
    nms_iou: Fraction = 0.6
    max_detections: PositiveInt = 300
    stretch: bool = False  # of deep images, as in `to_rgb`. New models store true; those of release 0.2.0 lack it.
    temporal: bool | None = None  # whether boxes are linked to tracks; by default in videos, stacks and streams


def scaled_size(image: np.ndarray, longer_side: float) -> tuple[int, int]:
    """(width, height) with the image's aspect ratio."""
    scale = longer_side / max(image.shape[:2])
    return max(round(image.shape[1] * scale), 1), max(round(image.shape[0] * scale), 1)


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
    to multiples of 32. Of the xyxy boxes, those that score above `threshold` go through NMS by class.
    """

    channels = 3
    prefers_bf16 = True
    outputs = ("boxes", "scores")
    settings: DetectorSettings

    def __init__(self, network: nn.Module, card: Card) -> None:
        super().__init__(Candidates(network), card)
        self.settings = DetectorSettings.parse(card.inference, "inference")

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
        sizes = [scaled_size(image, self.settings.size) for image in images]
        inputs = [
            cv2.copyMakeBorder(
                resize(to_rgb(image, self.settings.stretch), (width, height)),
                *(0, -height % STRIDE, 0, -width % STRIDE),
                cv2.BORDER_CONSTANT,
                value=(PAD_VALUE,) * 3,
            )
            for image, (width, height) in zip(images, sizes, strict=True)
        ]
        return [
            self._select(boxes, scores, size, image.shape[1::-1])
            for (boxes, scores), size, image in zip(self.run(inputs), sizes, images, strict=True)
        ]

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
