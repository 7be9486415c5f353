"""Texture read as distillation between aligned views: the student's cells against the high-resolution teacher's.

A student's cell at stride s shows what the teacher's cell at stride 2s does, in its view of twice the resolution.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from faintsight.models.fog.anchor_free import cell_boxes
from faintsight.models.fog.encoder import STRIDES
from faintsight.models.fog.geometry import generalised_iou
from faintsight.models.fog.network import Stages
from faintsight.models.fog.transfer import in_windows

CONDITION_NOISE = 1.0  # deviations; without it, the discriminator would only test for equality
BACKGROUND = 0.05  # the weight of a cell's features where the teacher sees no object


def _standardised(maps: Tensor) -> Tensor:
    return F.batch_norm(maps.float(), None, None, training=True)


def _best_of_four(level: Tensor, other: Tensor) -> Tensor:
    """The best-scoring of each cell of (B, 4 + classes, H, W) `other` and its four cells in the finer `level`."""
    choices = torch.cat([F.pixel_unshuffle(level, 2).unflatten(1, (-1, 4)), other[:, :, None]], dim=2)
    return choices.take_along_dim(choices[:, 4:].amax(1, keepdim=True).argmax(2, keepdim=True), dim=2)[:, :, 0]


class PairedTexture(nn.Module):
    """Loss terms on the student's levels up to stride 8, where small objects are.

    Args:
        width, strides: of both networks' pyramids.
    """

    def __init__(self, width: int, strides: tuple[int, ...]) -> None:
        super().__init__()
        self.strides = strides
        self.adapters = nn.ModuleList(nn.Conv2d(width, width, 1) for stride in strides if stride <= STRIDES[0])

    def forward(
        self, student: Stages, teacher: Stages, windows: list[tuple[int, int]]
    ) -> tuple[dict[str, Tensor], Tensor, Tensor]:
        """The terms by name, and the two standardised (B, width, h, w) maps at stride 8 for the discriminator."""
        terms: dict[str, list[Tensor]] = {"maps": [], "scores": [], "boxes": []}
        objects = []
        for level, (stride, adapter) in enumerate(zip(self.strides, self.adapters, strict=False)):
            taught = cell_boxes(teacher.outputs[level + 1].detach(), 2 * stride)
            if level == 0:
                taught = _best_of_four(cell_boxes(teacher.outputs[0].detach(), stride), taught)
            shape = taught.shape[-2:]
            own = cell_boxes(in_windows(student.outputs[level], windows, stride, shape), stride)
            scores = taught[:, 4:].sigmoid()
            sure = scores.amax(1)
            objects.append(sure.sum())
            wrong = (own[:, 4:].sigmoid() - scores).abs().detach()
            terms["scores"].append(F.binary_cross_entropy_with_logits(own[:, 4:], scores, wrong, reduction="sum"))
            fit = generalised_iou(own[:, :4].movedim(1, -1), taught[:, :4].movedim(1, -1) / 2)
            terms["boxes"].append(((1 - fit) * sure).sum())
            low = _standardised(adapter(in_windows(student.pyramid[level], windows, stride, shape).float()))
            high = _standardised(teacher.pyramid[level + 1].detach())
            near = F.max_pool2d(sure, 3, 1, 1) + BACKGROUND
            terms["maps"].append(((low - high).square().mean(1) * near).sum() / near.sum())
        count = torch.stack(objects).sum().clamp(min=1)
        shares: dict[str, Tensor | int] = {"maps": len(self.adapters), "scores": count, "boxes": count}
        return {f"paired_{name}": torch.stack(own).sum() / shares[name] for name, own in terms.items()}, low, high


def conditioned(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """Each of two aligned maps behind a noisy copy of the teacher's, which tells the discriminator what they show."""
    condition = high + CONDITION_NOISE * torch.randn_like(high)
    return torch.cat([condition, low], dim=1), torch.cat([condition, high], dim=1)


class PatchDiscriminator(nn.Sequential):
    """From two (B, C, H, W) maps, joined as channels, to each cell's logit that the second is the teacher's."""

    def __init__(self, channels: int, width: int = 64) -> None:
        super().__init__(
            nn.Conv2d(2 * channels, width, 1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(width, width, 3, padding=1),
            nn.GroupNorm(8, width),
            nn.LeakyReLU(0.2),
            nn.Conv2d(width, 1, 1),
        )
