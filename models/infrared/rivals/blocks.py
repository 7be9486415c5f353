"""Residual blocks and attention gates that several rivals share. Maps are (B, C, H, W)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from faintsight.models.layers import ConvNorm


class ResidualBlock(nn.Module):
    def __init__(self, branch: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.branch, self.shortcut = branch, shortcut or nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        return (self.branch(maps) + self.shortcut(maps)).relu_()


def basic_block(inputs: int, outputs: int, stride: int = 1, cbam: bool = False) -> ResidualBlock:
    """ResNet's block of two 3x3 convolutions. With `cbam`, channel and spatial attention follow them."""
    branch = nn.Sequential(ConvNorm(inputs, outputs, 3, stride), ConvNorm(outputs, outputs, 3, relu=False))
    if cbam:
        branch.append(CBAM(outputs))
    reshapes = inputs != outputs or stride > 1
    return ResidualBlock(branch, ConvNorm(inputs, outputs, 1, stride, relu=False) if reshapes else None)


def basic_stage(inputs: int, outputs: int, blocks: int, stride: int = 1, cbam: bool = False) -> nn.Sequential:
    """Basic blocks, of which the first changes the width and the size."""
    rest = [basic_block(outputs, outputs, cbam=cbam) for _ in range(blocks - 1)]
    return nn.Sequential(basic_block(inputs, outputs, stride, cbam), *rest)


class PooledNorm(nn.BatchNorm2d):
    """BatchNorm of (B, C, 1, 1) maps. A batch of one has no variance, so it takes the running statistics."""

    def forward(self, pooled: Tensor) -> Tensor:
        if self.training and len(pooled) == 1:
            return F.batch_norm(pooled, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)
        return super().forward(pooled)


def channel_gate(channels: int) -> nn.Sequential:
    """(B, C, 1, 1) weights in (0, 1), from each channel's mean."""
    return nn.Sequential(
        nn.AdaptiveAvgPool2d(1),
        nn.Conv2d(channels, channels // 4, 1, bias=False),
        PooledNorm(channels // 4),
        nn.ReLU(),
        nn.Conv2d(channels // 4, channels, 1, bias=False),
        PooledNorm(channels),
        nn.Sigmoid(),
    )


class SpatialGate(nn.Module):
    """(B, 1, H, W) weights in (0, 1), from each pixel's mean and maximum over the channels."""

    def __init__(self, kernel: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 1, kernel, padding=kernel // 2, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        return self.conv(torch.stack([maps.mean(1), maps.amax(1)], dim=1)).sigmoid()


class CBAM(nn.Module):
    """Reweights channels by their means and maxima, then pixels (Woo et al., 2018)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // 16, 1)
        self.mlp = nn.Sequential(nn.Linear(channels, hidden, False), nn.ReLU(), nn.Linear(hidden, channels, False))
        self.spatial = SpatialGate(7)

    def forward(self, maps: Tensor) -> Tensor:
        scores = self.mlp(maps.mean((2, 3))) + self.mlp(maps.amax((2, 3)))
        maps = maps * scores.sigmoid()[..., None, None]
        return maps * self.spatial(maps)
