"""Between encoder and head: position and semantic fusion (Eq. 8), semantic enrichment (Eq. 11 to 16)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from faintsight.models.layers import ConvNorm, resize_like


def zero_init_conv(inputs: int, outputs: int) -> ConvNorm:
    """A 1x1 convolution and BatchNorm whose output starts at zero, so a block can join a trained network."""
    layer = ConvNorm(inputs, outputs, relu=False)
    nn.init.zeros_(layer.get_parameter("1.weight"))
    return layer


class PositionSemanticFusion(nn.Module):
    """Adds the stride-8 map, under spatial attention, to the stride-32 map, under channel attention."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.reduce = nn.Sequential(ConvNorm(width, width, 3, stride=2), ConvNorm(width, width, 3, stride=2))
        self.where = nn.Conv2d(2, 1, 7, padding=3)
        hidden = max(width // 4, 1)
        self.what = nn.Sequential(nn.Conv2d(width, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, width, 1))
        self.fuse = zero_init_conv(2 * width, width)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        fine = self.reduce(fine)
        where = self.where(torch.cat([fine.mean(1, keepdim=True), fine.amax(1, keepdim=True)], dim=1)).sigmoid()
        what = self.what(coarse.mean((2, 3), keepdim=True)).sigmoid()
        return coarse + self.fuse(torch.cat([fine * where, coarse * what], dim=1))


class SemanticEnrichment(nn.Module):
    """Mixes a finer map by the coarser map's self-attention, and adds the result to the finer map."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.reduce = ConvNorm(width, width, 3, stride=2)
        self.project = zero_init_conv(width, width)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        keys, values = (maps.flatten(2).transpose(1, 2)[:, None] for maps in (coarse, self.reduce(fine)))
        mixed = F.scaled_dot_product_attention(keys, keys, values)[:, 0].transpose(1, 2).reshape(coarse.shape)
        return fine + self.project(resize_like(coarse + mixed, fine, "nearest"))


class Neck(nn.Module):
    """A top-down pyramid over maps at strides (4,) 8, 16 and 32, with the paper's two blocks as options."""

    def __init__(self, channels: list[int], width: int, fusion: bool, enrichment: bool) -> None:
        super().__init__()
        self.width = width
        self.lateral = nn.ModuleList(ConvNorm(inputs, width) for inputs in channels)
        self.smooth = nn.ModuleList(ConvNorm(width, width, 3) for _ in channels)
        # The options draw from a generator of their own, so that all ablations start alike elsewhere.
        with torch.random.fork_rng(devices=[]):
            self.fusion = PositionSemanticFusion(width) if fusion else None
        with torch.random.fork_rng(devices=[]):
            self.enrichment = nn.ModuleList(SemanticEnrichment(width) for _ in range(2)) if enrichment else None

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        maps = [lateral(feature) for lateral, feature in zip(self.lateral, features, strict=True)]
        if self.fusion is not None:
            maps[-1] = self.fusion(maps[-3], maps[-1])
        for level in range(-2, -len(maps) - 1, -1):
            if self.enrichment is not None and level >= -3:  # at strides 16 and 8
                maps[level] = self.enrichment[level + 3](maps[level], maps[level + 1])
            maps[level] = maps[level] + resize_like(maps[level + 1], maps[level], "nearest")
        return [smooth(level) for smooth, level in zip(self.smooth, maps, strict=True)]
