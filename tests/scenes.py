"""Moving scenes with known targets, and a stand-in for a network that sees them."""

import cv2
import numpy as np
from torch import nn
from torch.nn import functional

from faintsight.models import create_model

HEIGHT, WIDTH = 96, 128


def ground(seed=0):
    """A textured (H, 3 W) scene with a deviation of 6."""
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(HEIGHT, 3 * WIDTH)), (0, 0), 2)
    return 100 + 6 * noise / noise.std()


def view(scene, left, spots, seed=0):
    """The 8-bit frame that starts at the scene's column `left`, with noise and spots given as (x, y, height)."""
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    frame = scene[:, left : left + WIDTH] + np.random.default_rng(seed).normal(0, 0.5, rows.shape)
    for x, y, height in spots:
        frame += height * np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / 3)
    return frame.clip(0, 255).round().astype(np.uint8)


class Spots(nn.Module):
    """On `ground`, a spot of the height 60 lies above the threshold, and one of 30 is faint."""

    def forward(self, frames):
        around = functional.avg_pool2d(functional.pad(frames, [2] * 4, mode="replicate"), 5, 1)
        return 1.5 * (frames - around - 4.2)


def spot_model(**inference):
    return create_model(Spots, inference={"robust": False} | inference).eval()
