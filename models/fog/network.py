"""The interface of all detection networks, and the fog paper's student: an encoder with its neck and head."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import PositiveInt, validate_call
from torch import Tensor, nn

from faintsight.core.batches import BoxTargets
from faintsight.core.errors import UserError
from faintsight.models.fog.anchor_free import AnchorFreeHead
from faintsight.models.fog.anchors import AnchorHead
from faintsight.models.fog.encoder import STRIDES, Encoder
from faintsight.models.fog.neck import Neck


class DetectionNetwork(nn.Module, ABC):
    """What the fog task needs of a network. Images are (B, 3, H, W) float RGB in [0, 255]."""

    @abstractmethod
    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """(B, A, 4) xyxy candidate boxes and their (B, A, classes) scores, before NMS."""

    @abstractmethod
    def learn(self, images: Tensor, targets: BoxTargets) -> tuple[dict[str, Tensor], list[Tensor]]:
        """The detection losses by name, and the encoder's maps for guidance and texture."""

    def load_pretrained(self, file: Path | None) -> None:
        raise UserError(f"{type(self).__name__} has no pretrained weights. Set model.pretrained=false.")


class Stages(NamedTuple):
    """What each part of a FogDetector gives: one (B, C, H, W) map for each stride, finest first."""

    features: list[Tensor]
    pyramid: list[Tensor]
    outputs: list[Tensor]


class FogDetector(DetectionNetwork):
    """A timm backbone, a feature pyramid of `width` channels and a dense head.

    Args:
        fusion, enrichment: whether the neck has the paper's two blocks.
        finest: the stride of the pyramid's finest level.
    """

    @validate_call
    def __init__(
        self,
        classes: PositiveInt,
        backbone: str,
        head: Literal["anchors", "anchor_free"] = "anchor_free",
        width: PositiveInt = 192,
        fusion: bool = True,
        enrichment: bool = True,
        finest: Literal[4, 8] = 8,
    ) -> None:
        super().__init__()
        if head == "anchors" and finest == 4:
            raise UserError("model.head=anchors has no anchors for model.finest=4. Use model.head=anchor_free.")
        strides = (4, *STRIDES) if finest == 4 else STRIDES
        self.encoder = Encoder(backbone, strides)
        self.neck = Neck(self.encoder.channels, width, fusion, enrichment)
        self.head = AnchorHead(width, classes) if head == "anchors" else AnchorFreeHead(width, classes, strides)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.detect(self.encoder(images))

    def detect(self, features: list[Tensor]) -> tuple[Tensor, Tensor]:
        """What `forward` gives, from the encoder's maps. `encoder.channels` and `encoder.strides` describe those."""
        return self.head.decode(self.head(self.neck(features)))

    def learn(self, images: Tensor, targets: BoxTargets) -> tuple[dict[str, Tensor], list[Tensor]]:
        stages = self.stages(images)
        return self.head.loss(stages.outputs, targets), stages.features

    def stages(self, images: Tensor) -> Stages:
        pyramid = self.neck(features := self.encoder(images))
        return Stages(features, pyramid, self.head(pyramid))

    def load_pretrained(self, file: Path | None) -> None:
        self.encoder.load_pretrained(file)
