"""The skeleton of the one-stage rivals: a pyramid at strides 8 to 128, and two towers that all levels share."""

from abc import abstractmethod
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field, PositiveFloat, PositiveInt, validate_call
from torch import Tensor, nn

from faintsight.core.batches import BoxTargets
from faintsight.models.fog.encoder import STRIDES
from faintsight.models.fog.geometry import cells, corners, flatten
from faintsight.models.fog.network import DetectionNetwork
from faintsight.models.fog.pyramid import CoarseLevels, Pyramid
from faintsight.models.fog.rivals.assignment import Match

GROUP_CHANNELS = 8  # GroupNorm has the authors' 32 groups at a width of 256.
Width = Annotated[int, Field(gt=0, multiple_of=GROUP_CHANNELS)]


class Grid(NamedTuple):
    """The A cells of all levels, finest level first, row by row."""

    points: Tensor  # (A, 2) centres in pixels
    strides: Tensor  # (A, 1)
    anchors: Tensor  # (A, 4): a square around each centre
    level_sizes: list[int]  # the number of cells of each level


def head_conv(inputs: int, outputs: int, bias: float | None = 0.0) -> nn.Conv2d:
    """A 3x3 convolution with the small starting weights of RetinaNet's head."""
    conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=bias is not None)
    nn.init.normal_(conv.weight, std=0.01)
    if conv.bias is not None:
        nn.init.constant_(conv.bias, bias or 0.0)
    return conv


def tower(width: int, convs: int) -> nn.Sequential:
    def block() -> nn.Module:
        return nn.Sequential(head_conv(width, width, None), nn.GroupNorm(width // GROUP_CHANNELS, width), nn.ReLU())

    return nn.Sequential(*(block() for _ in range(convs)))


def per_positive(errors: Tensor, match: Match) -> Tensor:
    """The sum of (B, A, classes) errors over the cells that learn, divided by the number of positive cells."""
    return (errors.sum(2) * (match.positive | match.negative)).sum() / match.positive.sum().clamp(min=1)


class DenseDetector(DetectionNetwork):
    """A subclass adds its output layers, and says how their outputs are decoded and trained.

    Args:
        width: the channels of the pyramid and the towers.
        anchor: the side of a cell's square anchor, in strides of its level.
    """

    tower_convs = 4
    coarse: CoarseLevels = "from_pyramid"

    @validate_call
    def __init__(self, classes: PositiveInt, backbone: str, width: Width, anchor: PositiveFloat) -> None:
        super().__init__()
        self.classes, self.anchor = classes, anchor
        self.pyramid = Pyramid(backbone, STRIDES, width, self.coarse)
        self.class_tower, self.box_tower = tower(width, self.tower_convs), tower(width, self.tower_convs)
        self.add_output_layers(width)

    @abstractmethod
    def add_output_layers(self, width: int) -> None: ...

    @abstractmethod
    def predict_level(self, class_maps: Tensor, box_maps: Tensor, level: int) -> list[Tensor]:
        """The (B, C, H, W) outputs of one level, from the two towers' maps."""

    @abstractmethod
    def decode(self, outputs: list[Tensor], grid: Grid) -> tuple[Tensor, Tensor]:
        """(B, A, 4) boxes and (B, A, classes) scores, from the outputs of all levels as (B, A, C) float32."""

    @abstractmethod
    def loss(self, outputs: list[Tensor], grid: Grid, targets: BoxTargets) -> dict[str, Tensor]:
        """The loss terms by name, from the same outputs as `decode` takes."""

    def _run_head(self, features: list[Tensor]) -> tuple[list[Tensor], Grid]:
        levels = self.pyramid.merge(features)
        outputs = [
            self.predict_level(self.class_tower(maps), self.box_tower(maps), level) for level, maps in enumerate(levels)
        ]
        points, strides = cells(levels, self.pyramid.strides)
        sizes = [maps.shape[2] * maps.shape[3] for maps in levels]
        grid = Grid(points, strides, corners(points, self.anchor * strides), sizes)
        return [flatten(list(output)) for output in zip(*outputs, strict=True)], grid

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.decode(*self._run_head(self.pyramid.encoder(images)))

    def learn(self, images: Tensor, targets: BoxTargets) -> tuple[dict[str, Tensor], list[Tensor]]:
        features = self.pyramid.encoder(images)
        return self.loss(*self._run_head(features), targets), features

    def load_pretrained(self, file: Path | None) -> None:
        self.pyramid.encoder.load_pretrained(file)
