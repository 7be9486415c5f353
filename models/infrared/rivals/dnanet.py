"""DNANet (Li et al., 2023): a nested U-Net of attention blocks."""

import torch
from pydantic import validate_call
from torch import Tensor, nn

from faintsight.models.infrared.blocks import halve
from faintsight.models.infrared.rivals.base import Rival, Size, Width, linear_head
from faintsight.models.infrared.rivals.blocks import basic_stage
from faintsight.models.layers import resize_like

LEVELS = 5


class DNANet(Rival):
    """A triangle of nodes, whose first column is the encoder.

    Every other node reads all earlier nodes of its level, the coarser level's node of the column before, and the
    finer level's node of its own column. The side outputs come from the finest level's inner nodes, at full size.

    Args:
        width: channels of the finest level. They double with each level.
    """

    @validate_call
    def __init__(self, width: Width = 16, size: Size = None) -> None:
        super().__init__(size)
        widths = [width << level for level in range(LEVELS)]

        def node(column: int, level: int) -> nn.Module:
            finer = widths[level - 1] if level else 0
            inputs = column * widths[level] + widths[level + 1] + finer if column else finer or 1
            return basic_stage(inputs, widths[level], 2 if level else 1, cbam=True)

        self.encoder = nn.ModuleList(node(0, level) for level in range(LEVELS))
        self.nodes = nn.ModuleDict(
            {
                f"{column}_{level}": node(column, level)
                for column in range(1, LEVELS)
                for level in range(LEVELS - column)
            }
        )
        self.laterals = nn.ModuleList([nn.Identity(), *(nn.Conv2d(own, width, 1) for own in widths[1:])])
        self.fusion = basic_stage(LEVELS * width, width, 1, cbam=True)
        self.heads = nn.ModuleList(linear_head(width) for _ in range(LEVELS - 1))

    def logits(self, frames: Tensor) -> list[Tensor]:
        rows: list[list[Tensor]] = []  # each level's maps, by column
        for stage in self.encoder:
            rows.append([stage(halve(rows[-1][0]) if rows else frames)])
        for column in range(1, LEVELS):
            for level, row in enumerate(rows[:-column]):
                neighbours = [rows[level + 1][column - 1], *([rows[level - 1][column]] if level else [])]
                joined = torch.cat([*row, *(resize_like(maps, row[0]) for maps in neighbours)], dim=1)
                row.append(self.nodes[f"{column}_{level}"](joined))
        pyramid = [resize_like(lateral(row[-1]), frames) for lateral, row in zip(self.laterals, rows, strict=True)]
        supervised = [self.fusion(torch.cat(pyramid, dim=1)), *rows[0][1:-1]]
        return [head(maps) for head, maps in zip(self.heads, supervised, strict=True)]
