"""The losses by which CST-DA (Zhao et al., 2020) adapts a Faster R-CNN to images without labels.

The proposal network and the region classifier teach each other where they are sure. Where both are unsure, they
learn to disagree, and the features learn to make them agree.
"""

import torch
from torch import Tensor, nn

from faintsight.core.batches import BoxTargets
from faintsight.models.fog.rivals.assignment import masked_mean, overlaps_with, take
from faintsight.models.fog.rivals.proposals import AnchorOutputs, best_after_nms
from faintsight.models.fog.rivals.two_stage import POOLED, BoxRegressionRCNN, RegionPooler
from faintsight.models.layers import resize_like

CONFIDENT = 0.9  # From this probability, a region is taken for an object, or for background.
PSEUDO_BOXES, PSEUDO_NMS_IOU = 32, 0.3  # per image, of each of the two kinds
BACKGROUND_IOU = 0.3  # An anchor that overlaps a background region by this much may be a negative.
DOMAIN_GRADIENT = 0.5  # the share of the discriminator's gradient that reaches the encoder, reversed


def reverse_gradient(values: Tensor, share: float = 1.0) -> Tensor:
    """The same values. Their gradient is multiplied by `-share`."""
    return values.detach() - share * (values - values.detach())


def weighted_entropy(class_logits: Tensor, objectness: Tensor) -> Tensor:
    """The entropy of each region's (..., 1 + classes) logits, weighted by how sure its objectness in [0, 1] is."""
    entropy = -(class_logits.softmax(-1) * class_logits.log_softmax(-1)).sum(-1)
    return entropy * (2 * objectness.detach() - 1).abs().pow(5)


def discrepancy(class_logits: Tensor, objectness: Tensor) -> Tensor:
    """How far the two stages' probabilities of an object differ, weighted by how unsure the surer of them is."""
    foreground = 1 - class_logits.softmax(-1)[..., 0]
    doubt = 1 - (2 * foreground - 1).abs().maximum((2 * objectness - 1).abs())
    return (foreground - objectness).abs() * doubt.detach().square()


class DomainDiscriminator(nn.Sequential):
    """From (B, C, H, W) maps to (B, 1, H, W) logits of each pixel's being from the source domain."""

    def __init__(self, channels: int) -> None:
        super().__init__(
            nn.Conv2d(channels, 256, 1), nn.ReLU(), nn.Conv2d(256, 128, 1), nn.ReLU(), nn.Conv2d(128, 1, 1)
        )


def domain_loss(logits: Tensor, outputs: AnchorOutputs, sources: int) -> Tensor:
    """The discriminator's squared error, weighted at each pixel by how much the proposal network sees there.

    Args:
        logits: (B, 1, H, W), for a batch whose first `sources` images are from the source domain.
        outputs: the proposal network's, for the same batch.
    """
    levels = zip(outputs.logits.detach().sigmoid().split(outputs.level_sizes, dim=1), outputs.level_shapes, strict=True)
    heat = [resize_like(level.unflatten(1, (1, *shape)).sum(4), logits) for level, shape in levels]
    weights, shares = torch.stack(heat).amax(0), logits.float().sigmoid()
    return ((1 - shares).square() * weights)[:sources].mean() + (shares.square() * weights)[sources:].mean()


@torch.no_grad()
def confident_regions(boxes: Tensor, probabilities: Tensor) -> BoxTargets:
    """The best of (B, R, 4) boxes whose (B, R) probability is CONFIDENT, after NMS, as labels of a single class."""
    one_group = torch.zeros_like(probabilities, dtype=torch.long)
    best, kept = best_after_nms(boxes, probabilities, one_group, PSEUDO_NMS_IOU, PSEUDO_BOXES)
    kept &= probabilities.gather(1, best) > CONFIDENT
    return BoxTargets(take(boxes, best), kept.long() - 1, torch.zeros_like(kept))


def target_losses(
    network: BoxRegressionRCNN, levels: list[Tensor], outputs: AnchorOutputs, size: tuple[int, int]
) -> dict[str, Tensor]:
    """The unweighted terms on the pyramid of images without labels, of this height and width."""
    boxes, valid, anchors = (part[:, : network.regions] for part in network.proposer.propose(outputs, *size))
    pooled = RegionPooler(levels)(boxes, POOLED)
    logits = network.classify(pooled, len(boxes))[0]

    shares = logits.detach().softmax(2) * valid[..., None]
    objects, background = confident_regions(boxes, shares[..., 1:].amax(2)), confident_regions(boxes, shares[..., 0])
    allowed = overlaps_with(background, outputs.anchors).amax(1) >= BACKGROUND_IOU
    taught = network.proposer.loss(outputs, objects, allowed & objects.real.any(1, keepdim=True))

    # The heads descend the negated discrepancy. The features get its reversed gradient, and so lower it.
    adversarial_objectness = network.proposer([reverse_gradient(level) for level in levels]).logits.gather(1, anchors)
    adversarial_logits = network.classify(reverse_gradient(pooled), len(boxes))[0]
    return {
        "pseudo_label": taught["objectness"] + taught["proposal_box"],
        "entropy": masked_mean(weighted_entropy(logits, outputs.logits.gather(1, anchors).sigmoid()), valid),
        "agreement": -masked_mean(discrepancy(adversarial_logits, adversarial_objectness.sigmoid()), valid),
    }
