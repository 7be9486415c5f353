"""Facet kernel and random walker (Qin, Bruzzone, Gao and Li, IEEE TGRS 2019)."""

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, validate_call
from torch import Tensor

from faintsight.models.infrared.classical.base import TINY, Filter, extended

SIDE, REACH = 11, 5  # of the patch around a candidate
CHUNK = 512  # patches that are solved at once
LEAST_CONDUCTANCE = 1e-5
CONTRAST_POWER = 6


def without_hot_pixels(frames: Tensor) -> Tensor:
    """No pixel stays brighter than all of its eight neighbours."""
    around = extended(frames, 1).unfold(2, 3, 1).unfold(3, 3, 1).flatten(4)
    return frames.minimum(around[..., [0, 1, 2, 3, 5, 6, 7, 8]].amax(4))


def walk(patches: Tensor, beta: float) -> Tensor:
    """For each pixel of (N, 11, 11) patches, the chance that a walker reaches the centre before the border."""
    if patches.device.type == "mps":  # The system needs float64, which Apple's GPUs lack.
        return walk(patches.cpu(), beta).to(patches.device)
    pixels = torch.arange(SIDE * SIDE, device=patches.device).view(SIDE, SIDE)
    starts = torch.cat([pixels[:, :-1].flatten(), pixels[:-1].flatten()])
    ends = torch.cat([pixels[:, 1:].flatten(), pixels[1:].flatten()])
    values, centre, inner = patches.flatten(1).double(), pixels[REACH, REACH], pixels[1:-1, 1:-1].flatten()
    free = inner[inner != centre]
    links = values.new_zeros(len(values), SIDE * SIDE, SIDE * SIDE)
    conductance = (-beta * (values[:, starts] - values[:, ends]).abs()).exp() + LEAST_CONDUCTANCE
    links[:, starts, ends] = links[:, ends, starts] = conductance
    links = links[:, free]
    chances = torch.zeros_like(values)
    chances[:, centre] = 1
    chances[:, free] = torch.linalg.solve(links.sum(2).diag_embed() - links[..., free], links[..., centre])
    return chances.view_as(patches).float()


def _grown(regions: Tensor) -> Tensor:
    offsets = torch.arange(-2.0, 3.0, device=regions.device).square()
    disk = (offsets[:, None] + offsets <= 4).float()
    return F.conv2d(regions[:, None].float(), disk[None, None], padding=2)[:, 0] > 0.5


def describe(patches: Tensor, beta: float) -> tuple[Tensor, Tensor]:
    """The region that the walker gives each candidate, and its local contrast descriptor."""
    chances = walk(patches, beta)
    region = chances > 0.5
    around = region.clone()
    around[:, REACH, REACH] = False

    def mean(values: Tensor, where: Tensor) -> Tensor:
        return (values * where).sum((1, 2)) / where.sum((1, 2)).clamp(min=1)

    near = _grown(region)
    ring = _grown(near) & ~near
    # One grey level in 255 keeps a black surrounding from giving an infinite ratio.
    contrast = mean(patches, region) / (patches * ring).amax((1, 2)).clamp(min=1 / 255)
    confidence = mean(chances, around) / mean(chances, ~around)
    return region, confidence * contrast**CONTRAST_POWER * ((contrast > 1) & ring.any((1, 2)))


class FKRW(Filter):
    """A facet kernel finds candidates, and a random walker outlines and weights each.

    Args:
        deviations: how far above its mean the kernel's response makes a candidate.
        beta: how sharply a step in brightness holds the walker back.
    """

    @validate_call
    def __init__(self, deviations: PositiveFloat, beta: PositiveFloat) -> None:
        super().__init__()
        self.deviations, self.beta = deviations, beta

    def saliency(self, frames: Tensor) -> Tensor:
        frames = frames - frames.amin((2, 3), keepdim=True)
        frames = without_hot_pixels(frames / (frames.amax((2, 3), keepdim=True) + TINY))
        frames = F.avg_pool2d(F.pad(frames, (0, 1, 0, 1), "replicate"), 2, 1)
        # The negative Laplacian of a cubic surface fitted to 5x5 pixels.
        curvature = frames.new_tensor([-2, 1, 2, 1, -2])
        response = F.conv2d(extended(frames, 2), (curvature[:, None] + curvature)[None, None])
        deviation, mean = torch.std_mean(response, (2, 3), keepdim=True)
        places = (response > mean + self.deviations * deviation + 1e-5)[:, 0].nonzero()
        places = places[frames[:, 0][places.unbind(1)].argsort(descending=True, stable=True)]
        patches = extended(frames, REACH)[:, 0].unfold(1, SIDE, 1).unfold(2, SIDE, 1)

        # Brighter candidates come first, and a pixel keeps the first descriptor that it gets.
        weights = np.full((len(frames), frames.shape[2] + 2 * REACH, frames.shape[3] + 2 * REACH), np.nan, np.float32)
        for chunk in places.split(CHUNK) if len(places) else ():
            regions, descriptors = describe(patches[chunk.unbind(1)], self.beta)
            for (frame, y, x), region, value in zip(
                chunk.tolist(), regions.cpu().numpy(), descriptors.tolist(), strict=True
            ):
                patch = weights[frame, y : y + SIDE, x : x + SIDE]
                if np.isnan(patch[REACH, REACH]):
                    patch[region & np.isnan(patch)] = value
        return response * torch.from_numpy(weights)[:, None, REACH:-REACH, REACH:-REACH].nan_to_num().to(response)
