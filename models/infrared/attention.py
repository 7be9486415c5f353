"""MCSAM: channel attention followed by spatial attention (Eq. 1 to 3)."""

import torch
from torch import Tensor, nn


class MCSAM(nn.Module):
    """Reweights (B, C, H, W) maps. The channel weights depend on the whole input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.across_channels = nn.Conv1d(2, 1, 3, padding=1)
        self.summary = nn.Conv2d(channels, 2, 1)
        self.across_pixels = nn.Conv2d(4, 1, 7, padding=3)

    def forward(self, maps: Tensor) -> Tensor:
        # Pooling and weighting go by whole rows: few channels alone do not fill a CPU's vector registers.
        row = maps.amax(2, keepdim=True)
        pooled = torch.stack([maps.mean((2, 3)), row.amax((2, 3))], dim=1)
        weights = self.across_channels(pooled).sigmoid().transpose(1, 2)[..., None]
        maps = maps * (torch.ones_like(row) * weights)
        views = torch.cat([maps.mean(1, keepdim=True), maps.amax(1, keepdim=True), self.summary(maps)], dim=1)
        return maps * self.across_pixels(views).sigmoid()
