"""A small U-Net that runs in real time on one CPU core."""

from itertools import pairwise
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt, validate_call
from torch import Tensor, nn

from faintsight.models.layers import PRIOR_LOGIT, ConvNorm, resize_like


class SmallUNet(nn.Module):
    """No map has the frame's resolution: the stem halves it, and the head predicts four pixels for each cell.

    Args:
        widths: channels at strides 2, 4, 8 and so on. Multiples of 16 fill a CPU's vectors.
        knee: standard deviations beyond which the input is compressed, by an inverse hyperbolic sine.
    """

    @validate_call
    def __init__(
        self, widths: Annotated[list[PositiveInt], Field(min_length=2, max_length=5)], knee: PositiveFloat = 3.0
    ) -> None:
        super().__init__()
        self.knee = knee
        self.stem = nn.Sequential(
            nn.Conv2d(1, widths[0], 6, 2, 2, bias=False), nn.BatchNorm2d(widths[0]), nn.ReLU(inplace=True)
        )
        self.down = nn.ModuleList(
            nn.Sequential(ConvNorm(finer, coarser, 3, stride=2), ConvNorm(coarser, coarser, 3))
            for finer, coarser in pairwise(widths)
        )
        self.lift = nn.ModuleList(ConvNorm(coarser, finer, relu=False) for finer, coarser in pairwise(widths))
        self.up = nn.ModuleList(ConvNorm(width, width, 3) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], 4, 3, padding=1)
        nn.init.constant_(self.head.get_parameter("bias"), PRIOR_LOGIT)

    def forward(self, frames: Tensor) -> Tensor:
        """(B, 1, H, W) logits for normalised frames of that shape, with even sides."""
        skips = [self.stem((self.knee * torch.asinh(frames / self.knee)).to(memory_format=torch.channels_last))]
        for stage in self.down:
            skips.append(stage(skips[-1]))
        maps = skips.pop()
        for lift, up in zip(self.lift[::-1], self.up[::-1], strict=True):  # type: ignore[arg-type]
            skip = skips.pop()
            maps = up(resize_like(lift(maps), skip, "nearest").add_(skip))
        return F.pixel_shuffle(self.head(maps), 2)
