"""The skeleton of the two-stage rivals, and Faster R-CNN on it."""

from abc import abstractmethod
from pathlib import Path
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt, validate_call
from torch import Tensor, nn
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import roi_align

from faintsight.core.batches import BoxTargets
from faintsight.models.fog.geometry import centres_and_sizes, from_deltas, to_deltas
from faintsight.models.fog.network import DetectionNetwork
from faintsight.models.fog.pyramid import Pyramid
from faintsight.models.fog.rivals.assignment import (
    Match,
    centred_in_ignored,
    class_loss,
    masked_mean,
    match_by_iou,
    overlaps_with,
    sample,
    take,
)
from faintsight.models.fog.rivals.dense import Width
from faintsight.models.fog.rivals.proposals import REGION_STRIDES, AnchorOutputs, ProposalNetwork, Proposals

POSITIVE_IOU = 0.5
POOLED = 7  # the side of a region's map for classification
FINEST_SIDE = 56  # Regions below twice this side are pooled from the finest level, and so on by octaves.
CANDIDATES = 1000  # pairs of a region and a class that go to the predictor's NMS
Regions = Annotated[int, Field(ge=8)]


class RegionPooler:
    """RoIAlign from the level that suits each box.

    The levels lie one below the other on one canvas, so that a single call serves all boxes. torchvision's
    `MultiScaleRoIAlign` waits for the device at every level.
    """

    def __init__(self, levels: list[Tensor]) -> None:
        self.height, width = levels[0].shape[2:]
        padded = [F.pad(level, (0, width - level.shape[3], 0, 1)) for level in levels]
        self.canvas = torch.cat(padded, dim=2).float().contiguous()  # RoIAlign has no bf16 kernel.

    def __call__(self, boxes: Tensor, side: int) -> Tensor:
        """(B × R, C, side, side) maps of (B, R, 4) boxes that lie in the image."""
        sides = centres_and_sizes(boxes)[1].prod(2, keepdim=True).clamp(min=1).sqrt()
        level = (sides / FINEST_SIDE).log2().floor().clamp(0, len(REGION_STRIDES) - 1)
        shrink = (-level).exp2()
        first_row = 2 * self.height * (1 - shrink) + level  # the finer levels' heights, and a blank row after each
        left, top, right, bottom = (boxes * shrink / REGION_STRIDES[0]).split(1, dim=2)
        images = torch.arange(len(boxes), device=boxes.device, dtype=boxes.dtype)[:, None, None].expand_as(left)
        regions = torch.cat([images, left, top + first_row, right, bottom + first_row], dim=2).flatten(0, 1)
        pooled: Tensor = roi_align(self.canvas, regions, side, sampling_ratio=2, aligned=True)
        return pooled


def region_mlp(channels: int, width: int) -> TwoMLPHead:
    """Two linear layers on a region's map. They have the usual 1024 units at a width of 256."""
    return TwoMLPHead(channels * POOLED**2, 4 * width)


def match_regions(boxes: Tensor, targets: BoxTargets) -> Match:
    overlaps, ignored = overlaps_with(targets, boxes), centred_in_ignored(targets, boxes)
    return match_by_iou(overlaps, ignored, POSITIVE_IOU, POSITIVE_IOU, keep_best=False)


def best_pairs(scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The CANDIDATES highest of (B, R, classes) scores, with their regions and their classes, all (B, K)."""
    best, places = scores.flatten(1).topk(min(CANDIDATES, scores[0].numel()), dim=1)
    return best, places // scores.shape[2], places % scores.shape[2]


class TwoStageDetector(DetectionNetwork):
    """A pyramid at strides 4 to 32 and region proposals. A subclass adds the second stage.

    Args:
        width: the pyramid's channels.
        anchor: the side of a square anchor, in strides of its level.
        proposals: per image, and per level before NMS.
        regions: the proposals of an image that the second stage trains on. At most a quarter are positive.
    """

    exportable = False
    takes_loss = False  # A loss on the final boxes would leave the proposals untrained.

    @validate_call
    def __init__(
        self,
        classes: PositiveInt,
        backbone: str,
        width: Width,
        anchor: PositiveFloat,
        proposals: Regions = 1000,
        regions: Regions = 512,
    ) -> None:
        super().__init__()
        self.classes, self.regions = classes, regions
        self.pyramid = Pyramid(backbone, REGION_STRIDES, width, coarse=None)
        self.proposer = ProposalNetwork(width, anchor, proposals)
        self.add_heads(width)

    @abstractmethod
    def add_heads(self, width: int) -> None: ...

    @abstractmethod
    def detect(self, pool: RegionPooler, proposals: Proposals, size: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor]:
        """(B, K, 4) boxes with their (B, K) scores and classes, in images of this height and width."""

    @abstractmethod
    def region_losses(
        self, pool: RegionPooler, boxes: Tensor, match: Match, targets: BoxTargets, size: tuple[int, int]
    ) -> dict[str, Tensor]:
        """The second stage's loss terms on (B, R, 4) sampled boxes, of which the positives come first."""

    def levels(self, features: list[Tensor]) -> list[Tensor]:
        """The maps that both stages read, from the encoder's."""
        return self.pyramid.merge(features)

    def sampling_groups(self, boxes: Tensor, match: Match, targets: BoxTargets) -> Tensor | None:
        """The (B, R) groups that regions are drawn from evenly. By default all are equally likely."""
        return None

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        levels, size = self.levels(self.pyramid.encoder(images)), (images.shape[2], images.shape[3])
        proposals = self.proposer.propose(self.proposer(levels), *size)
        boxes, scores, labels = self.detect(RegionPooler(levels), proposals, size)
        return boxes, scores[..., None] * (labels[..., None] == torch.arange(self.classes, device=labels.device))

    def losses(
        self, levels: list[Tensor], outputs: AnchorOutputs, targets: BoxTargets, size: tuple[int, int]
    ) -> dict[str, Tensor]:
        """The loss terms of both stages. The objects' own boxes join the proposals."""
        proposals = self.proposer.propose(outputs, *size)
        boxes = torch.cat([proposals.boxes, targets.boxes], dim=1)
        valid = torch.cat([proposals.valid, targets.real], dim=1)
        match = match_regions(boxes, targets)
        match = Match(match.positive & valid, match.negative & valid, match.owners)
        drawn, match = sample(match, self.regions, self.regions // 4, self.sampling_groups(boxes, match, targets))
        second_stage = self.region_losses(RegionPooler(levels), take(boxes, drawn), match, targets, size)
        return self.proposer.loss(outputs, targets) | second_stage

    def learn(self, images: Tensor, targets: BoxTargets) -> tuple[dict[str, Tensor], list[Tensor]]:
        features = self.pyramid.encoder(images)
        levels = self.levels(features)
        return self.losses(levels, self.proposer(levels), targets, (images.shape[2], images.shape[3])), features

    def load_pretrained(self, file: Path | None) -> None:
        self.pyramid.encoder.load_pretrained(file)


class BoxRegressionRCNN(TwoStageDetector):
    """Faster R-CNN's second stage: a class and, for each class, box deltas. It is the network of CST-DA."""

    delta_units: Tensor

    def add_heads(self, width: int) -> None:
        self.mlp, self.outputs = region_mlp(width, width), FastRCNNPredictor(4 * width, self.classes + 1)
        nn.init.normal_(self.outputs.bbox_pred.weight, std=0.001)
        self.register_buffer("delta_units", torch.tensor([0.1, 0.1, 0.2, 0.2]), persistent=False)

    def box_errors(self, differences: Tensor) -> Tensor:
        """The elementwise loss of the differences between predicted and true deltas."""
        return F.smooth_l1_loss(differences, torch.zeros_like(differences), reduction="none", beta=1 / 9)

    def classify(self, pooled: Tensor, images: int) -> tuple[Tensor, Tensor]:
        """(B, R, 1 + classes) logits and (B, R, 1 + classes, 4) deltas of pooled regions, the background first."""
        logits, deltas = (output.float().unflatten(0, (images, -1)) for output in self.outputs(self.mlp(pooled)))
        return logits, deltas.unflatten(2, (-1, 4))

    def detect(self, pool: RegionPooler, proposals: Proposals, size: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor]:
        logits, deltas = self.classify(pool(proposals.boxes, POOLED), len(proposals.boxes))
        scores, regions, labels = best_pairs(logits.softmax(2)[..., 1:] * proposals.valid[..., None])
        own = take(deltas.flatten(1, 2), regions * (self.classes + 1) + labels + 1)
        return from_deltas(own * self.delta_units, take(proposals.boxes, regions)), scores, labels

    def region_losses(
        self, pool: RegionPooler, boxes: Tensor, match: Match, targets: BoxTargets, size: tuple[int, int]
    ) -> dict[str, Tensor]:
        logits, deltas = self.classify(pool(boxes, POOLED), len(boxes))
        own = deltas.take_along_dim(match.labels(targets)[..., None, None], dim=2)[:, :, 0]
        errors = self.box_errors(own - to_deltas(match.boxes(targets), boxes) / self.delta_units).sum(2)
        return {
            "class": class_loss(logits, match, targets),
            "box": masked_mean(errors * match.positive, match.positive | match.negative),
        }
