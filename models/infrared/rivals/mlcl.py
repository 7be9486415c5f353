"""MLCL-Net (Yu et al., 2022): learned local contrast at three scales, on a bilinear pyramid."""

import torch
from pydantic import PositiveInt, validate_call
from torch import Tensor, nn

from faintsight.models.infrared.rivals.base import Rival, Size, Width, linear_head
from faintsight.models.infrared.rivals.blocks import ResidualBlock, basic_block
from faintsight.models.layers import ConvNorm, resize_like

CELLS = (1, 3, 5)


def conv_relu(inputs: int, outputs: int, kernel: int = 1, dilation: int = 1) -> nn.Sequential:
    """Without BatchNorm, so it needs He's initialisation to keep the maps' scale."""
    conv = nn.Conv2d(inputs, outputs, kernel, padding=dilation * (kernel // 2), dilation=dilation)
    nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
    nn.init.zeros_(conv.get_parameter("bias"))
    return nn.Sequential(conv, nn.ReLU(inplace=True))


def halving_block(inputs: int) -> ResidualBlock:
    """Half the size and twice the channels. The branch pools, and the shortcut strides."""
    outputs = 2 * inputs
    branch = nn.Sequential(
        ConvNorm(inputs, outputs, 3), nn.MaxPool2d(2, ceil_mode=True), ConvNorm(outputs, outputs, 3, relu=False)
    )
    return ResidualBlock(branch, ConvNorm(inputs, outputs, 3, stride=2))


class LocalContrast(nn.Module):
    """Averages over cell sizes k: a k x k convolution sums up a cell, and a dilated one compares 3 x 3 cells."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.scales = nn.ModuleList(
            nn.Sequential(conv_relu(channels, channels, cell), conv_relu(channels, channels, 3, cell)) for cell in CELLS
        )

    def forward(self, maps: Tensor) -> Tensor:
        first, *others = (scale(maps) for scale in self.scales)
        return torch.div(sum(others, first), len(CELLS))


class MLCLNet(Rival):
    """Three residual stages, at strides 1, 2 and 4, whose contrast maps are added from coarse to fine.

    Args:
        width: channels of the first stage. They double with each stage.
        blocks: residual blocks in each stage.
    """

    @validate_call
    def __init__(self, width: Width = 16, blocks: PositiveInt = 3, size: Size = None) -> None:
        super().__init__(size)
        widths, pyramid = (width, 2 * width, 4 * width), 4 * width
        stem = nn.Sequential(ConvNorm(1, width, 3), ConvNorm(width, width, 3), basic_block(width, width))
        self.stages = nn.ModuleList(
            nn.Sequential(entry, *(basic_block(own, own) for _ in range(blocks - 1)))
            for entry, own in zip((stem, halving_block(width), halving_block(2 * width)), widths, strict=True)
        )
        self.contrasts = nn.ModuleList(
            nn.Sequential(LocalContrast(own), conv_relu(own, pyramid) if own < pyramid else nn.Identity())
            for own in widths
        )
        self.head = nn.Sequential(conv_relu(pyramid, pyramid), linear_head(pyramid))

    def logits(self, frames: Tensor) -> list[Tensor]:
        maps, levels = frames, []
        for stage, contrast in zip(self.stages, self.contrasts, strict=True):
            maps = stage(maps)
            levels.append(contrast(maps))
        maps = levels.pop()
        for finer in reversed(levels):
            maps = finer + resize_like(maps, finer)
        return [self.head(maps)]
