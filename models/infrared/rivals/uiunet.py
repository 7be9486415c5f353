"""UIU-Net (Wu et al., 2023): a U-Net of U-Nets, with cross attention on its skips."""

import torch
from pydantic import validate_call
from torch import Tensor, nn

from faintsight.models.infrared.blocks import halve
from faintsight.models.infrared.rivals.base import FusedHeads, Rival, Size, Width
from faintsight.models.infrared.rivals.blocks import SpatialGate, channel_gate
from faintsight.models.layers import ConvNorm, resize_like

# By level, finest first: the inner U-Net's depth, and its inner and output channels in quarters of `width`.
ENCODER = ((6, 2, 4), (5, 2, 8), (4, 4, 16), (3, 8, 32), (3, 16, 32), (3, 16, 32))
DECODER = ((6, 1, 4), (5, 2, 4), (4, 4, 8), (3, 8, 16), (3, 16, 32))
POOLED_LEVELS = 4  # The maps of coarser levels are too small to pool, so their inner U-Nets dilate.


class InnerUNet(nn.Module):
    """U²-Net's residual U-block. Each step down halves the maps, or with `dilates` doubles the dilation."""

    def __init__(self, inputs: int, inner: int, outputs: int, depth: int, dilates: bool) -> None:
        super().__init__()
        self.dilates = dilates
        steps = [(inner if step else outputs, 1 << step if dilates else 1) for step in range(depth)]
        self.entry = ConvNorm(inputs, outputs, 3)
        self.down = nn.ModuleList(ConvNorm(outer, inner, 3, dilation=dilation) for outer, dilation in steps)
        self.bottom = ConvNorm(inner, inner, 3, dilation=2 * steps[-1][1])
        self.up = nn.ModuleList(ConvNorm(2 * inner, outer, 3, dilation=dilation) for outer, dilation in steps[::-1])

    def forward(self, maps: Tensor) -> Tensor:
        maps = entered = self.entry(maps)
        skips: list[Tensor] = []
        for layer in self.down:
            maps = layer(halve(maps) if skips and not self.dilates else maps)
            skips.append(maps)
        maps = self.bottom(maps)
        for layer, skip in zip(self.up, reversed(skips), strict=True):
            maps = layer(torch.cat([resize_like(maps, skip), skip], dim=1))
        return maps + entered


class CrossAttention(nn.Module):
    """The deep maps gate the skip's channels, and the gated skip gates their pixels. Keeps the shape (B, 2C, H, W)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.project = ConvNorm(channels, channels)
        self.top_down = channel_gate(channels)
        self.bottom_up = nn.Sequential(ConvNorm(channels, channels // 4), SpatialGate(3))
        self.refine = ConvNorm(channels, channels, 3)

    def forward(self, joined: Tensor) -> Tensor:
        deep, skip = joined.split(self.channels, dim=1)
        deep = self.project(deep)
        skip = skip * self.top_down(deep)
        # As one batch, so that the shared BatchNorm trains on the statistics that it will be run with.
        both, count = self.refine(2 * torch.cat([skip, deep * self.bottom_up(skip)])), joined.shape[0]
        return torch.cat([both[:count], both[count:]], dim=1)


class UIUNet(Rival):
    """Six levels. The side outputs are at 1 to 1/32 of the frame's size.

    Args:
        width: channels of the finest level. All others scale with it.
    """

    @validate_call
    def __init__(self, width: Width = 64, size: Size = None) -> None:
        super().__init__(size)
        unit = width // 4
        skips = [unit * outputs for *_, outputs in ENCODER]

        def stage(level: int, inputs: int, depth: int, inner: int, outputs: int) -> InnerUNet:
            return InnerUNet(inputs, unit * inner, unit * outputs, depth, dilates=level >= POOLED_LEVELS)

        self.encoder = nn.ModuleList(stage(level, [1, *skips][level], *own) for level, own in enumerate(ENCODER))
        self.decoder = nn.ModuleList(
            nn.Sequential(
                CrossAttention(skips[level]) if level else nn.Identity(), stage(level, 2 * skips[level], *own)
            )
            for level, own in enumerate(DECODER)
        )
        decoded = [unit * outputs for *_, outputs in DECODER]
        self.heads = FusedHeads([*decoded, skips[-1]], head_kernel=3, fusion_kernel=1)

    def logits(self, frames: Tensor) -> list[Tensor]:
        levels: list[Tensor] = []
        for stage in self.encoder:
            levels.append(stage(halve(levels[-1]) if levels else frames))
        for level in reversed(range(len(self.decoder))):
            skip = levels[level]
            levels[level] = self.decoder[level](torch.cat([resize_like(levels[level + 1], skip), skip], dim=1))
        return self.heads(levels)
