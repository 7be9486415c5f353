"""CPM R-CNN (Zhu et al., 2021): a cascade finds nine grid points of each box in heatmaps, and rescores the result."""

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt, validate_call
from torch import Tensor, nn

from faintsight.core.batches import BoxTargets
from faintsight.models.fog.geometry import centres_and_sizes, clip, corners, iou
from faintsight.models.fog.rivals.assignment import Match, class_loss, masked_mean, take
from faintsight.models.fog.rivals.dense import Width
from faintsight.models.fog.rivals.proposals import Proposals, best_after_nms
from faintsight.models.fog.rivals.two_stage import (
    POOLED,
    RegionPooler,
    Regions,
    TwoStageDetector,
    best_pairs,
    match_regions,
    region_mlp,
)
from faintsight.models.layers import PRIOR_LOGIT

POINTS = 9  # a 3x3 grid on the box, row by row
HEATMAP = 28  # A point's heatmap covers half of the mapped region's width and height: the half where it is expected.
# By stage: the mapped region's side over the box's, the least IoU of a box that it trains on, and its loss weight.
GROWTHS, STAGE_IOUS, STAGE_WEIGHTS = (2.0, 1.5, 1.25), (0.5, 0.6, 0.7), (1.0, 0.5, 0.25)
GRID_WEIGHT = 15.0
GRID_SHARE = 3 / 16  # of the sampled regions that the cascade trains on: 96 of 512
NMS_IOU, DETECTIONS = 0.3, 100  # of the classified proposals that go into the cascade
RESCORE_POWER = 0.2


def _heatmap_frames(boxes: Tensor, growth: float) -> tuple[Tensor, Tensor, Tensor]:
    """The (9, 2) xy places of the points in a box, from 0 to 1, and their heatmaps' origins and cell sizes."""
    points = torch.arange(POINTS, device=boxes.device)
    places = torch.stack([points % 3, points // 3], dim=1) / 2
    centres, sizes = centres_and_sizes(boxes[..., None, :])
    region = growth * sizes.clamp(min=1)
    return places, centres + (places - 1) * region / 2, region / (2 * HEATMAP)


def grid_targets(boxes: Tensor, objects: Tensor, growth: float) -> Tensor:
    """(..., 9, 28, 28) heatmaps for (..., 4) boxes: 1 at each grid point of the object and at its four neighbours."""
    places, origins, cell_sizes = _heatmap_frames(boxes, growth)
    points = objects[..., None, :2] + places * (objects[..., None, 2:] - objects[..., None, :2])
    cells = torch.arange(HEATMAP, device=boxes.device)
    across, down = (((points - origins) / cell_sizes).floor()[..., None] - cells).abs().unbind(-2)
    return (down[..., :, None] + across[..., None, :] <= 1).float()


def grid_boxes(boxes: Tensor, logits: Tensor, growth: float) -> Tensor:
    """The boxes that (..., 9, 28, 28) heatmaps show. A side is the score-weighted mean of its three peaks."""
    _, origins, cell_sizes = _heatmap_frames(boxes, growth)
    peaks, cells = logits.flatten(-2).max(-1)
    points = origins + (torch.stack([cells % HEATMAP, cells // HEATMAP], dim=-1) + 0.5) * cell_sizes
    (x, y), weights = points.unflatten(-2, (3, 3)).unbind(-1), F.logsigmoid(peaks).unflatten(-1, (3, 3))
    columns, rows = (x * weights.softmax(-2)).sum(-2), (y * weights.softmax(-1)).sum(-1)
    return torch.stack([columns[..., 0], rows[..., 0], columns[..., 2], rows[..., 2]], dim=-1)


class GridHead(nn.Module):
    """From (R, width, 14, 14) pooled regions to (R, channels, 7, 7) features and (R, 9, 28, 28) heatmap logits."""

    def __init__(self, width: int, convs: int) -> None:
        super().__init__()
        self.channels = channels = POINTS * width // 4

        def block(inputs: int, stride: int) -> nn.Module:
            conv = nn.Conv2d(inputs, channels, 3, stride, 1, bias=False)
            return nn.Sequential(conv, nn.GroupNorm(2 * POINTS, channels), nn.ReLU())

        self.convs = nn.Sequential(block(width, 2), *(block(channels, 1) for _ in range(convs - 1)))
        self.upsample = nn.Sequential(
            nn.ConvTranspose2d(channels, channels, 4, 2, 1, groups=POINTS),
            nn.GroupNorm(POINTS, channels),
            nn.ReLU(),
            nn.ConvTranspose2d(channels, POINTS, 4, 2, 1, groups=POINTS),
        )
        nn.init.normal_(self.upsample.get_parameter("3.weight"), std=0.01)
        nn.init.constant_(self.upsample.get_parameter("3.bias"), PRIOR_LOGIT)

    def forward(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        features = self.convs(pooled)
        return features, self.upsample(features).float()


class CPMRCNN(TwoStageDetector):
    """Takes the arguments of TwoStageDetector, and `grid_convs`, the depth of each of the three grid heads."""

    @validate_call
    def __init__(
        self,
        classes: PositiveInt,
        backbone: str,
        width: Width,
        anchor: PositiveFloat,
        proposals: Regions = 1000,
        regions: Regions = 512,
        grid_convs: PositiveInt = 8,
    ) -> None:
        self.grid_convs = grid_convs
        super().__init__(classes, backbone, width, anchor, proposals, regions)

    def add_heads(self, width: int) -> None:
        def head(channels: int, outputs: int) -> nn.Module:
            return nn.Sequential(region_mlp(channels, width), nn.Linear(4 * width, outputs))

        stages = [GridHead(width, self.grid_convs) for _ in GROWTHS]
        self.stages, self.to_iou = nn.ModuleList(stages), head(stages[-1].channels, 1)
        self.classifier, self.rescorer = head(width, self.classes + 1), head(width, self.classes + 1)

    def _class_logits(self, head: nn.Module, pool: RegionPooler, boxes: Tensor) -> Tensor:
        logits: Tensor = head(pool(boxes, POOLED))
        return logits.float().view(*boxes.shape[:2], -1)

    def _run_stage(
        self, stage: int, pool: RegionPooler, boxes: Tensor, size: tuple[int, int]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """A stage's features, its (B, R, 9, 28, 28) logits, and the refined boxes, which carry no gradient."""
        features, logits = self.stages[stage](pool(boxes, 2 * POOLED))
        logits = logits.unflatten(0, boxes.shape[:2])
        centres, sizes = centres_and_sizes(grid_boxes(boxes, logits.detach(), GROWTHS[stage]))
        return features, logits, clip(corners(centres, sizes.clamp(min=1)), *size)

    def _predicted_iou(self, features: Tensor, boxes: Tensor) -> Tensor:
        logits: Tensor = self.to_iou(features)
        return logits.float().view(boxes.shape[:2]).sigmoid()

    def detect(self, pool: RegionPooler, proposals: Proposals, size: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor]:
        shares = self._class_logits(self.classifier, pool, proposals.boxes).softmax(2)
        scores, regions, labels = best_pairs(shares[..., 1:] * proposals.valid[..., None])
        boxes = take(proposals.boxes, regions)
        best, kept = best_after_nms(boxes, scores, labels, NMS_IOU, DETECTIONS)
        boxes, scores, labels = take(boxes, best), scores.gather(1, best) * kept, labels.gather(1, best)
        for stage in range(len(self.stages)):
            features, _, boxes = self._run_stage(stage, pool, boxes, size)
        rescored = self._class_logits(self.rescorer, pool, boxes).softmax(2).gather(2, labels[..., None] + 1)[..., 0]
        scores = (scores * self._predicted_iou(features, boxes)) ** (1 - RESCORE_POWER) * rescored**RESCORE_POWER
        return boxes, scores, labels

    def region_losses(
        self, pool: RegionPooler, boxes: Tensor, match: Match, targets: BoxTargets, size: tuple[int, int]
    ) -> dict[str, Tensor]:
        terms = {"class": class_loss(self._class_logits(self.classifier, pool, boxes), match, targets)}
        count = round(GRID_SHARE * self.regions)
        refined, objects, positive = boxes[:, :count], match.boxes(targets)[:, :count], match.positive[:, :count]
        for stage, (growth, least_iou, weight) in enumerate(zip(GROWTHS, STAGE_IOUS, STAGE_WEIGHTS, strict=True)):
            # A box that is too poor for this stage gives way to its object's own.
            given = torch.where(iou(refined, objects)[..., None] >= least_iou, refined, objects)
            features, logits, refined = self._run_stage(stage, pool, given, size)
            errors = F.binary_cross_entropy_with_logits(logits, grid_targets(given, objects, growth), reduction="none")
            terms[f"grid{stage + 1}"] = GRID_WEIGHT * weight * masked_mean(errors.mean((2, 3, 4)), positive)
        terms["iou"] = masked_mean((self._predicted_iou(features, given) - iou(given, objects)).square(), positive)

        boxes = torch.cat([torch.where(positive[..., None], refined, boxes[:, :count]), boxes[:, count:]], dim=1)
        drawn, again = match.positive | match.negative, match_regions(boxes, targets)
        again = Match(again.positive & drawn, again.negative & drawn, again.owners)
        return terms | {"rescore": class_loss(self._class_logits(self.rescorer, pool, boxes), again, targets)}
