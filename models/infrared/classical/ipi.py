"""The infrared patch-image model (Gao et al., IEEE Transactions on Image Processing 2013)."""

from itertools import product
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt, validate_call
from torch import Tensor

from faintsight.models.infrared.classical.base import TINY, Filter

GROWTH = 1.5  # of the penalty, at each iteration


def shrink_singular_values(matrices: Tensor, amounts: Tensor) -> Tensor:
    """For tall (B, M, N) matrices. The small Gram matrix's eigenvectors cost far less than an SVD."""
    squares, vectors = torch.linalg.eigh(matrices.mT @ matrices)
    kept = (1 - amounts / squares.clamp(min=TINY).sqrt()[:, None]).clamp(min=0)
    return matrices @ ((vectors * kept) @ vectors.mT)


def sparse_part(matrices: Tensor, weight: float, iterations: int) -> Tensor:
    """Robust PCA by inexact augmented Lagrange multipliers: the S of L + S that minimises |L|* + weight |S|₁."""
    if matrices.shape[1] < matrices.shape[2]:
        return sparse_part(matrices.mT, weight, iterations).mT
    step = 0.8 * torch.linalg.matrix_norm(matrices, keepdim=True)
    sparse, dual = torch.zeros_like(matrices), torch.zeros_like(matrices)
    for _ in range(iterations):
        wanted = matrices + dual
        rest = wanted - shrink_singular_values(wanted - sparse, step)
        unexplained = rest.clamp(-weight * step, weight * step)
        sparse, dual, step = rest - unexplained, unexplained / GROWTH, step / GROWTH
    return sparse


class IPI(Filter):
    """Overlapping patches form a matrix, of which the background is the low-rank part and targets the sparse one.

    Args:
        step: pixels between patches.
        overlap: a patch's side, in steps.
        weight: of sparsity, over the square root of the matrix's longer side.
        iterations: stopping early leaves noise out of both parts.
    """

    @validate_call
    def __init__(
        self,
        step: Annotated[int, Field(ge=4, le=64)],
        overlap: Annotated[int, Field(ge=1, le=10)],
        weight: PositiveFloat,
        iterations: PositiveInt,
    ) -> None:
        super().__init__()
        self.step, self.overlap, self.weight, self.iterations = step, overlap, weight, iterations

    def saliency(self, frames: Tensor) -> Tensor:
        step, overlap, (count, _, height, width) = self.step, self.overlap, frames.shape
        rows, columns = (max(-(-side // step), overlap) for side in (height, width))
        padded = F.pad(frames, (0, columns * step - width, 0, rows * step - height), "replicate")
        patches = F.unfold(padded, overlap * step, stride=step)
        sparse = sparse_part(patches, self.weight / max(patches.shape[1:]) ** 0.5, self.iterations)
        # Each pixel takes the median of the patches that hold it.
        down, across = rows - overlap + 1, columns - overlap + 1
        parts = sparse.reshape(count, overlap, step, overlap, step, down, across).permute(1, 3, 0, 5, 2, 6, 4)
        votes = frames.new_full((overlap, overlap, count, rows, step, columns, step), torch.nan)
        for y, x in product(range(overlap), repeat=2):
            votes[y, x, :, y : y + down, :, x : x + across] = parts[y, x]
        return votes.view(-1, *padded.shape).nanmedian(0).values[..., :height, :width]
