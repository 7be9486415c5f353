"""MDvsFA (Wang et al., 2019): one generator against misses, one against false alarms, and their discriminator."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from pydantic import validate_call
from torch import Tensor, nn

from faintsight.models.infrared.rivals.base import Rival, Size, Width, linear_head

SLOPE = 0.2
JUDGED_SIDE = 32  # The discriminator pools its input to this size.


def leaky_conv(inputs: int, outputs: int, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.LeakyReLU(SLOPE, inplace=True),
    )


def miss_generator(width: int) -> nn.Sequential:
    """Dilation and width grow together to eight times, and shrink again."""
    factors = (1, 1, 2, 4, 8, 4, 2, 1)
    inputs = [1, *(width * factor for factor in factors[:-1])]
    layers = [leaky_conv(own, width * factor, factor) for own, factor in zip(inputs, factors, strict=True)]
    return nn.Sequential(*layers, linear_head(width))


class FalseAlarmGenerator(nn.Module):
    """Dilation grows to 64 and shrinks again at one width, with skips between the two halves."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.entry = leaky_conv(1, width)
        self.growing = nn.ModuleList(leaky_conv(width, width, dilation) for dilation in (2, 4, 8, 16, 32))
        self.widest = nn.Sequential(leaky_conv(width, width, 64), leaky_conv(width, width, 32))
        self.shrinking = nn.ModuleList(leaky_conv(2 * width, width, dilation) for dilation in (16, 8, 4, 2, 1))
        self.head = linear_head(width)

    def forward(self, frames: Tensor) -> Tensor:
        maps, skips = self.entry(frames), []
        for layer in self.growing:
            maps = layer(maps)
            skips.append(maps)
        maps = self.widest(maps)
        for layer in self.shrinking:
            maps = layer(torch.cat([skips.pop(), maps], dim=1))
        return self.head(maps)


class MDvsFA(Rival):
    """Averages the probabilities of two full-resolution generators. The side outputs are their own logits.

    Args:
        width: channels of the generators' first layers.
    """

    @validate_call
    def __init__(self, width: Width = 64, size: Size = None) -> None:
        super().__init__(size)
        self.generators = nn.ModuleList([miss_generator(width), FalseAlarmGenerator(width)])

    def logits(self, frames: Tensor) -> list[Tensor]:
        sides = [generator(frames).float() for generator in self.generators]
        both = torch.stack(sides)
        target, background = ((-F.softplus(-own)).logsumexp(0) for own in (both, -both))
        return [target - background, *sides]


class Discriminator(nn.Module):
    """Tells whether a mask is the true one, the first generator's or the second's."""

    def __init__(self, width: int = 24) -> None:
        super().__init__()
        self.features = nn.Sequential(
            leaky_conv(2, width), leaky_conv(width, width), leaky_conv(width, width), leaky_conv(width, 1), nn.Flatten()
        )
        self.classifier = nn.Sequential(
            *(nn.Linear(JUDGED_SIDE**2, 128, bias=False), nn.BatchNorm1d(128), nn.Tanh()),
            *(nn.Linear(128, 64, bias=False), nn.BatchNorm1d(64), nn.Tanh()),
            *(nn.Linear(64, 3, bias=False), nn.BatchNorm1d(3), nn.Softmax(dim=1)),
        )

    def forward(self, frames: Tensor, masks: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Judge several masks of the same frames.

        Args:
            frames: (B, 1, H, W).
            masks: N tensors of that shape, in [0, 1].

        Returns:
            (N, B, 3) probabilities of the three sources, and the (N, B, 1024) features that they come from.
        """
        pairs = torch.cat([torch.cat([frames, 2 * mask - 1], dim=1) for mask in masks])
        pooled = F.max_pool2d(pairs, [math.ceil(side / JUDGED_SIDE) for side in frames.shape[2:]], ceil_mode=True)
        features = self.features(F.interpolate(pooled, (JUDGED_SIDE, JUDGED_SIDE)))
        return self.classifier(features).unflatten(0, (len(masks), -1)), features.unflatten(0, (len(masks), -1))


def source_loss(verdicts: Tensor, claimed: Tensor) -> Tensor:
    """How far (N, B, 3) probabilities are from (N, 3) one-hot sources, summed over N.

    As in the authors' code, the probabilities are read as logits, which bounds the loss and its gradient.
    """
    return len(verdicts) * F.binary_cross_entropy_with_logits(verdicts, claimed[:, None].expand_as(verdicts))
