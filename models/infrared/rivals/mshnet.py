"""MSHNet (Liu et al., 2024): a U-Net of attention blocks with a multiscale head."""

from itertools import pairwise

import torch
from pydantic import validate_call
from torch import Tensor, nn

from faintsight.models.infrared.blocks import halve
from faintsight.models.infrared.rivals.base import FusedHeads, Rival, Size, Width
from faintsight.models.infrared.rivals.blocks import basic_stage
from faintsight.models.layers import resize_like


class MSHNet(Rival):
    """Five levels. The side outputs are at 1, 1/2, 1/4 and 1/8 of the frame's size.

    Args:
        width: channels of the finest level. They double with each level.
    """

    @validate_call
    def __init__(self, width: Width = 16, size: Size = None) -> None:
        super().__init__(size)
        widths = [width << level for level in range(5)]
        self.stem = nn.Sequential(nn.Conv2d(1, width, 1), basic_stage(width, width, 1, cbam=True))
        self.encoder = nn.ModuleList(basic_stage(fine, coarse, 2, cbam=True) for fine, coarse in pairwise(widths))
        self.decoder = nn.ModuleList(
            basic_stage(fine + coarse, fine, 1 if fine == width else 2, cbam=True) for fine, coarse in pairwise(widths)
        )
        self.heads = FusedHeads(widths[:-1], head_kernel=1, fusion_kernel=3)

    def logits(self, frames: Tensor) -> list[Tensor]:
        levels = [self.stem(frames)]
        for stage in self.encoder:
            levels.append(stage(halve(levels[-1])))
        for level in reversed(range(len(self.decoder))):
            skip = levels[level]
            levels[level] = self.decoder[level](torch.cat([skip, resize_like(levels[level + 1], skip)], dim=1))
        return self.heads(levels[:-1])
