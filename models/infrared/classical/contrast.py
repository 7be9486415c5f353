"""Two measures of how far a spot stands out from its surroundings."""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import AfterValidator, Field, validate_call
from torch import Tensor

from faintsight.models.infrared.classical.base import Filter, extended


def _odd(side: int) -> int:
    if side % 2 == 0:
        raise ValueError("it must be odd")
    return side


Side = Annotated[int, Field(ge=1, le=255), AfterValidator(_odd)]


class TopHat(Filter):
    """The white top-hat: the frame less its opening by a square of `side` pixels."""

    @validate_call
    def __init__(self, side: Side) -> None:
        super().__init__()
        self.side = side

    def dilated(self, frames: Tensor) -> Tensor:
        reach = self.side // 2
        return F.max_pool2d(F.max_pool2d(frames, (1, self.side), 1, (0, reach)), (self.side, 1), 1, (reach, 0))

    def saliency(self, frames: Tensor) -> Tensor:
        return frames - self.dilated(-self.dilated(-frames))


class MPCM(Filter):
    """Multiscale patch-based contrast measure (Wei, You and Li, Pattern Recognition 2016).

    A cell's mean is compared with those of its eight neighbours. Opposite differences are multiplied, so that only
    a spot, bright or dark, scores in all four directions. The weakest direction counts, at the best cell size.
    """

    @validate_call
    def __init__(self, cells: Annotated[list[Side], Field(min_length=1)]) -> None:
        super().__init__()
        self.cells = cells

    def at_scale(self, frames: Tensor, cell: int) -> Tensor:
        means = F.avg_pool2d(F.avg_pool2d(extended(frames, cell + cell // 2), (1, cell), 1), (cell, 1), 1)
        height, width = frames.shape[2:]
        grid = [means[..., y : y + height, x : x + width] for y in (0, cell, 2 * cell) for x in (0, cell, 2 * cell)]
        return torch.stack([(grid[4] - grid[one]) * (grid[4] - grid[8 - one]) for one in range(4)]).amin(0)

    def saliency(self, frames: Tensor) -> Tensor:
        return torch.stack([self.at_scale(frames, cell) for cell in self.cells]).amax(0)
