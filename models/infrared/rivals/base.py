"""What the rival networks have in common: their input size, and how their outputs start."""

from abc import ABC, abstractmethod
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from faintsight.models.layers import PRIOR_LOGIT, ConvNorm, resize_like

Width = Annotated[int, Field(gt=0, multiple_of=8)]
Size = Annotated[int, Field(ge=64)] | None


class Rival(nn.Module, ABC):
    """A network for infrared targets.

    Args:
        size: the side of the square that every frame is resized to, as most of the authors do.
            Without it, frames keep their size.
    """

    def __init__(self, size: int | None) -> None:
        super().__init__()
        self.size = size

    @abstractmethod
    def logits(self, frames: Tensor) -> list[Tensor]:
        """From (B, 1, H, W) frames to logits of any size, followed by the side outputs."""

    def forward(self, frames: Tensor) -> list[Tensor]:
        """From normalised (B, 1, H, W) frames to logits of that shape, followed by the side outputs."""
        resized = F.interpolate(frames, (self.size, self.size), mode="bicubic") if self.size else frames
        logits, *sides = self.logits(resized)
        return [resize_like(logits.float(), frames), *sides]


def linear_head(channels: int, kernel: int = 1) -> nn.Conv2d:
    """From features to logits, which start near the background prior."""
    head = nn.Conv2d(channels, 1, kernel, padding=kernel // 2)
    nn.init.constant_(head.get_parameter("bias"), PRIOR_LOGIT)
    return head


def fcn_head(channels: int, dropout: float = 0.0) -> nn.Sequential:
    """A 3x3 convolution to a quarter of the channels, then logits."""
    return nn.Sequential(ConvNorm(channels, channels // 4, 3), nn.Dropout(dropout), linear_head(channels // 4))


class FusedHeads(nn.Module):
    """A head on each decoder level, and a convolution over all their logits.

    That starts as a copy of the finest head, so that the fused logits begin at the prior too.
    """

    def __init__(self, widths: list[int], head_kernel: int, fusion_kernel: int) -> None:
        super().__init__()
        self.heads = nn.ModuleList(linear_head(width, head_kernel) for width in widths)
        self.fusion = nn.Conv2d(len(widths), 1, fusion_kernel, padding=fusion_kernel // 2)
        nn.init.dirac_(self.fusion.weight)
        nn.init.zeros_(self.fusion.get_parameter("bias"))

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        """From feature maps, finest first, to the fused logits and then each level's, at its own size."""
        sides = [head(maps) for head, maps in zip(self.heads, levels, strict=True)]
        return [self.fusion(torch.cat([resize_like(side, sides[0]) for side in sides], dim=1)), *sides]
