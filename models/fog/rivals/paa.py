"""Probabilistic anchor assignment (Kim and Lee, 2020): a mixture over the anchors' losses picks the positives."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import sigmoid_focal_loss

from faintsight.core.batches import BoxTargets
from faintsight.models.fog.geometry import from_deltas, generalised_iou, iou
from faintsight.models.fog.rivals.assignment import (
    Match,
    centred_in_ignored,
    masked_mean,
    match_by_iou,
    overlaps_with,
    smallest_per_level,
    take,
)
from faintsight.models.fog.rivals.dense import DenseDetector, Grid, head_conv, per_positive
from faintsight.models.layers import PRIOR_LOGIT

CANDIDATE_IOU = 0.1
CANDIDATES = 9  # per level and object
EM_STEPS = 12  # A fixed number, so that all objects are fitted together.
BOX_WEIGHT, IOU_WEIGHT = 1.3, 0.5
VOTERS, VOTE_SPREAD = 1000, 0.025


def low_loss_mode(losses: Tensor) -> Tensor:
    """Fit two Gaussians to each row of (..., K) losses, and pick those up to the peak of the lower one.

    Infinite losses are padding. The least loss of a row is always picked.
    """
    present = losses.isfinite()
    values = losses.masked_fill(~present, 0)[..., None, :]
    least = losses.amin(-1, keepdim=True)
    means = torch.stack([least.nan_to_num(posinf=0), values.amax(-1)], dim=-2)
    variances, counts = torch.ones_like(means), torch.ones_like(means)

    def log_densities() -> Tensor:
        """(..., 2, K), weighted by the components' shares, up to a constant."""
        return (counts * variances.rsqrt()).log() - (values - means).square() / (2 * variances)

    for _ in range(EM_STEPS):
        shares = log_densities().softmax(-2) * present[..., None, :]
        counts = shares.sum(-1, keepdim=True) + 1e-9
        means = (shares * values).sum(-1, keepdim=True) / counts
        variances = (shares * (values - means).square()).sum(-1, keepdim=True) / counts + 1e-6
    densities = log_densities()
    low = present & (densities[..., 0, :] >= densities[..., 1, :])
    peak = densities.logsumexp(-2).masked_fill(~low, -torch.inf).argmax(-1, keepdim=True)
    return (low & (losses <= losses.gather(-1, peak))) | (present & (losses == least))


def vote(boxes: Tensor, scores: Tensor) -> Tensor:
    """Score voting: each of (B, K, 4) boxes becomes a mean of its class's boxes, weighted by score and overlap."""
    (best, labels), overlaps = scores.max(2), iou(boxes[:, :, None], boxes[:, None])
    weights = (-(1 - overlaps).square() / VOTE_SPREAD).exp() * best[:, None] * (labels[:, :, None] == labels[:, None])
    weights = weights / weights.sum(2, keepdim=True).clamp(min=1e-30)
    # Not a matrix product, which autocast would round to whole pixels.
    return torch.stack([(weights * side[:, None]).sum(2) for side in boxes.unbind(2)], dim=2)


class PAA(DenseDetector):
    """Each cell predicts class logits, deltas to its anchor, and a logit of its box's IoU."""

    delta_units: Tensor

    def add_output_layers(self, width: int) -> None:
        self.to_classes = head_conv(width, self.classes, PRIOR_LOGIT)
        self.to_deltas, self.to_iou = head_conv(width, 4), head_conv(width, 1)
        self.scales = nn.Parameter(torch.ones(len(self.pyramid.strides)))
        self.register_buffer("delta_units", torch.tensor([0.1, 0.1, 0.2, 0.2]), persistent=False)

    def predict_level(self, class_maps: Tensor, box_maps: Tensor, level: int) -> list[Tensor]:
        deltas = self.to_deltas(box_maps).float() * self.scales[level]
        return [self.to_classes(class_maps), deltas, self.to_iou(box_maps)]

    def decode(self, outputs: list[Tensor], grid: Grid) -> tuple[Tensor, Tensor]:
        """The VOTERS best cells. Small images are padded to that number, so that one exported graph fits all."""
        logits, deltas, iou_logits = outputs
        boxes = F.pad(from_deltas(deltas * self.delta_units, grid.anchors), (0, 0, 0, VOTERS))
        scores = F.pad((logits.sigmoid() * iou_logits.sigmoid()).sqrt(), (0, 0, 0, VOTERS))
        best = scores.amax(2).topk(VOTERS, dim=1).indices
        return vote(take(boxes, best), take(scores, best)), take(scores, best)

    @torch.no_grad()
    def assign(self, logits: Tensor, boxes: Tensor, grid: Grid, targets: BoxTargets) -> Match:
        """Among the anchors that overlap an object, pick those that predict it well. The rest are background."""
        ignored = centred_in_ignored(targets, grid.anchors)
        near = match_by_iou(overlaps_with(targets, grid.anchors), ignored, CANDIDATE_IOU, CANDIDATE_IOU)
        losses = sigmoid_focal_loss(logits, near.one_hot(targets, self.classes)).sum(2)
        losses += BOX_WEIGHT * (1 - generalised_iou(boxes, near.boxes(targets)))
        objects = torch.arange(targets.labels.shape[1], device=logits.device)[:, None]
        owned = near.positive[:, None] & (near.owners[:, None] == objects)
        costs = torch.where(owned, losses[:, None], torch.inf)
        candidates = smallest_per_level(costs, grid.level_sizes, CANDIDATES)
        positive = torch.zeros_like(owned).scatter_(2, candidates, low_loss_mode(costs.gather(2, candidates))).any(1)
        return Match(positive, ~positive & ~ignored, near.owners)

    def loss(self, outputs: list[Tensor], grid: Grid, targets: BoxTargets) -> dict[str, Tensor]:
        logits, deltas, iou_logits = outputs
        boxes = from_deltas(deltas * self.delta_units, grid.anchors)
        match = self.assign(logits, boxes, grid, targets)
        wanted = match.boxes(targets)
        quality = iou(boxes.detach(), wanted).clamp(min=1e-6)
        iou_errors = F.binary_cross_entropy_with_logits(iou_logits[..., 0], quality, reduction="none")
        return {
            "class": per_positive(sigmoid_focal_loss(logits, match.one_hot(targets, self.classes)), match),
            "box": BOX_WEIGHT * masked_mean(1 - generalised_iou(boxes, wanted), quality * match.positive),
            "iou": IOU_WEIGHT * masked_mean(iou_errors, match.positive),
        }
