"""The bodies of MFEU-Net's stages, and the block that wraps them. All keep the shape (B, C, H, W)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from faintsight.models.layers import ConvNorm, resize_like


def halve(maps: Tensor) -> Tensor:
    return F.max_pool2d(maps, 2, ceil_mode=True)


def halve_smoothly(maps: Tensor) -> Tensor:
    """Max-pooling at every offset, then the mean of those, so that a shift by one pixel changes little."""
    return F.avg_pool2d(F.max_pool2d(maps, 2, 1), 2, ceil_mode=True)


def local_contrast(frames: Tensor) -> Tensor:
    """(B, 1, H, W) frames less their background, in units of the clutter within some 20 pixels."""

    def smooth(maps: Tensor, cell: int, cells: int) -> Tensor:
        coarse = F.avg_pool2d(F.avg_pool2d(maps, cell, ceil_mode=True), cells, 1, cells // 2, count_include_pad=False)
        return resize_like(coarse, maps)

    detail = frames - smooth(frames, 2, 7)
    return detail / (2 * smooth(detail.abs(), 8, 5) + 0.01)


class Residual(nn.Module):
    """ResNet's basic layer, with `convs` convolutions on its branch. With `joins`, that also reads a second map."""

    def __init__(self, channels: int, convs: int, kernel: int = 3, joins: bool = False) -> None:
        super().__init__()
        inputs = [channels * (1 + joins), *[channels] * (convs - 1)]
        self.branch = nn.Sequential(
            *(ConvNorm(own, channels, kernel, relu=n < convs - 1) for n, own in enumerate(inputs))
        )

    def forward(self, maps: Tensor, joined: Tensor | None = None) -> Tensor:
        return self.branch(maps if joined is None else torch.cat([maps, joined], dim=1)).add_(maps).relu_()


class RSU(nn.Module):
    """A small U-Net of residual layers that halves its input `depth` times."""

    def __init__(self, channels: int, depth: int, convs: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(Residual(channels, convs) for _ in range(depth))
        self.bottom = Residual(channels, convs)
        self.up = nn.ModuleList(Residual(channels, convs, joins=True) for _ in range(depth))

    def forward(self, maps: Tensor) -> Tensor:
        skips = []
        for layer in self.down:
            skips.append(layer(maps))
            maps = halve(skips[-1])
        maps = self.bottom(maps)
        for layer in self.up:
            skip = skips.pop()
            maps = layer(skip, resize_like(maps, skip))
        return maps


class Inception(nn.Module):
    """Four branches of C/4 channels with growing receptive fields, fused by a 1x1 convolution."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        part = max(channels // 4, 1)
        self.branches = nn.ModuleList(
            [
                ConvNorm(channels, part),
                nn.Sequential(ConvNorm(channels, part), ConvNorm(part, part, 3)),
                nn.Sequential(ConvNorm(channels, part), ConvNorm(part, part, 3), ConvNorm(part, part, 3)),
                nn.Sequential(nn.MaxPool2d(3, 1, 1), ConvNorm(channels, part)),
            ]
        )
        self.fuse = ConvNorm(4 * part, channels)

    def forward(self, maps: Tensor) -> Tensor:
        return self.fuse(torch.cat([branch(maps) for branch in self.branches], dim=1))


class Block(nn.Module):
    """1x1 convolution, body and MCSAM, plus the 1x1 convolution's output."""

    def __init__(self, inputs: int, channels: int, body: nn.Module, attention: nn.Module) -> None:
        super().__init__()
        self.entry = ConvNorm(inputs, channels)
        self.body = body
        self.attention = attention

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.entry(maps)
        return maps + self.attention(self.body(maps))
