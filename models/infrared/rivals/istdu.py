"""ISTDU-Net (Hou et al., 2022): a split-attention encoder, with external attention on its skips."""

from pydantic import validate_call
from torch import Tensor, nn

from faintsight.models.infrared.rivals.base import Rival, Size, Width, fcn_head
from faintsight.models.infrared.rivals.blocks import PooledNorm, ResidualBlock
from faintsight.models.layers import ConvNorm, resize_like

GROUPS, MEMORY_UNITS = 4, 64
BLOCKS = (1, 2, 4, 8)


class SplitAttention(nn.Module):
    """ResNeSt's 3x3 convolution: two grouped branches, mixed channel by channel by a softmax."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels, hidden = channels, max(channels // 2, 32)
        self.branches = ConvNorm(channels, 2 * channels, 3, groups=2 * GROUPS)
        self.scores = nn.Sequential(
            nn.Conv2d(channels, hidden, 1, groups=GROUPS, bias=False),
            PooledNorm(hidden),
            nn.ReLU(),
            nn.Conv2d(hidden, 2 * channels, 1, groups=GROUPS),
        )

    def forward(self, maps: Tensor) -> Tensor:
        first, second = self.branches(maps).split(self.channels, dim=1)
        scores = self.scores((first + second).mean((2, 3), keepdim=True))
        shares = scores.reshape(-1, GROUPS, 2, self.channels // GROUPS).softmax(2)
        share = shares[:, :, 1].reshape(-1, self.channels, 1, 1).to(first.dtype)
        return first + share * (second - first)


def bottleneck(inputs: int, channels: int, halves: bool = False) -> ResidualBlock:
    """From `inputs` through `channels` to four times as many. Average pooling halves the size."""
    outputs = 4 * channels
    branch = nn.Sequential(
        ConvNorm(inputs, channels),
        SplitAttention(channels),
        nn.AvgPool2d(3, 2, 1) if halves else nn.Identity(),
        ConvNorm(channels, outputs, relu=False),
    )
    if inputs == outputs:
        return ResidualBlock(branch)
    pool = nn.AvgPool2d(2, ceil_mode=True) if halves else nn.Identity()
    return ResidualBlock(branch, nn.Sequential(pool, ConvNorm(inputs, outputs, relu=False)))


class ExternalAttention(nn.Module):
    """Each pixel attends to learned memory units. The weights are normalised over pixels, then over units."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.keys = nn.Sequential(nn.Conv2d(channels, channels, 1), nn.Conv2d(channels, MEMORY_UNITS, 1, bias=False))
        self.values = nn.Sequential(
            nn.Conv2d(MEMORY_UNITS, channels, 1, bias=False), ConvNorm(channels, channels, relu=False)
        )

    def forward(self, maps: Tensor) -> Tensor:
        scores = self.keys(maps).float()
        # In logarithms, because a softmax over all pixels underflows in half precision.
        return maps + self.values((scores - scores.logsumexp((2, 3), keepdim=True)).softmax(1))


class ISTDUNet(Rival):
    """Four levels and an additive decoder. The side output is a full-size heatmap of the targets' centres.

    Args:
        width: inner channels of the first level's blocks. They double with each level.
    """

    @validate_call
    def __init__(self, width: Width = 16, size: Size = None) -> None:
        super().__init__(size)
        widths = [width << level for level in range(len(BLOCKS))]
        self.stem = ConvNorm(1, width, 3)
        self.encoder = nn.ModuleList(
            nn.Sequential(
                bottleneck(2 * own, own, halves=True) if own > width else bottleneck(width, own),
                *(bottleneck(4 * own, own) for _ in range(blocks - 1)),
            )
            for own, blocks in zip(widths, BLOCKS, strict=True)
        )
        self.skips = nn.ModuleList(ExternalAttention(4 * own) for own in widths)
        self.decoder = nn.ModuleList(ConvNorm(4 * own, 2 * own) for own in reversed(widths[1:]))
        self.mask_head, self.centre_head = fcn_head(4 * width), fcn_head(4 * width)

    def logits(self, frames: Tensor) -> list[Tensor]:
        maps, skips = self.stem(frames), []
        for stage, attention in zip(self.encoder, self.skips, strict=True):
            maps = stage(maps)
            skips.append(attention(maps))
        maps = skips.pop()
        for narrow, skip in zip(self.decoder, reversed(skips), strict=True):
            maps = skip + resize_like(narrow(maps), skip)
        return [self.mask_head(maps), self.centre_head(maps)]
