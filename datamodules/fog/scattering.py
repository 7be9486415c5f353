"""Fog by the atmospheric scattering model: I = J t + A (1 - t), with t = exp(-beta distance)."""

import hashlib
from typing import Literal, NamedTuple

import cv2
import numpy as np

from faintsight.datamodules.naming import comparable

Prior = Literal["ground", "radial"]

GRID = 64  # Priors are drawn on a grid relative to the image, so every resolution shows the same fog.
NEAR, FAR, HORIZON = 20.0, 150.0, 0.5  # Metres at the lower edge and at the horizon; the horizon's height.
RADIAL_NEAR, RADIAL_FAR = 25.0, 70.0  # Metres in the corners and at the centre.
PATCHINESS = 0.2
AIRLIGHT, TINT = (0.7, 0.95), 0.015
VARIED_AIRLIGHT, VARIED_TINT = (0.45, 0.95), 0.05
VARIED_DENSITY = (-0.3, 2.0)  # times beta; what lies below 0 is no fog


def fixed_generator(stem: str) -> np.random.Generator:
    """The generator of an image's validation and test fog: a function of its name alone."""
    return np.random.default_rng(list(hashlib.sha256(comparable(stem).encode(errors="surrogateescape")).digest()[:16]))


def prior_distance(prior: Prior, rng: np.random.Generator) -> np.ndarray:
    """(GRID, GRID) metres: the prior times smooth noise."""
    y, x = (np.indices((GRID, GRID), np.float32) + 0.5) / GRID
    if prior == "ground":
        distance = 1 / (1 / FAR + (1 / NEAR - 1 / FAR) * (y - HORIZON).clip(0) / (1 - HORIZON))
    else:
        distance = RADIAL_FAR - (RADIAL_FAR - RADIAL_NEAR) * np.hypot(x - 0.5, y - 0.5) * 2**0.5
    noise = cv2.resize(rng.standard_normal((4, 4), np.float32), (GRID, GRID), interpolation=cv2.INTER_CUBIC)
    return np.asarray(distance * np.exp(PATCHINESS * noise), np.float32)


def veiled(image: np.ndarray, transmission: np.ndarray, airlight: np.ndarray) -> np.ndarray:
    """An (H, W, 3) uint8 image behind fog of this (H, W) float32 transmission."""
    row = np.tile(airlight.round().astype(np.uint8), (1, image.shape[1], 1))
    return cv2.blendLinear(image, row.repeat(len(image), 0), transmission, 1 - transmission)


class Fog(NamedTuple):
    airlight: np.ndarray  # RGB in [0, 255]
    transmission: np.ndarray  # float32, at any resolution

    def over(self, image: np.ndarray) -> np.ndarray:
        return veiled(image, cv2.resize(self.transmission, image.shape[1::-1]), self.airlight)


def draw_fog(beta: float, distance: np.ndarray | Prior, rng: np.random.Generator) -> Fog:
    """Near-grey fog.

    Args:
        beta: attenuation per metre. Visibility is about 3 / beta metres.
        distance: metres at any resolution, or the prior to draw them from.
    """
    airlight = 255 * (rng.uniform(*AIRLIGHT) + rng.uniform(-TINT, TINT, 3))
    metres = prior_distance(distance, rng) if isinstance(distance, str) else distance
    return Fog(airlight, np.exp(-beta * metres).astype(np.float32, copy=False))


def draw_varied_fog(beta: float, distance: np.ndarray | Prior, rng: np.random.Generator) -> Fog:
    """From none to twice as dense, and also dim or tinted, as at dusk or in dust."""
    airlight = 255 * (rng.uniform(*VARIED_AIRLIGHT) + rng.uniform(-VARIED_TINT, VARIED_TINT, 3))
    return draw_fog(beta * max(rng.uniform(*VARIED_DENSITY), 0), distance, rng)._replace(airlight=airlight)


def add_fog(image: np.ndarray, beta: float, distance: np.ndarray | Prior, rng: np.random.Generator) -> np.ndarray:
    """Fog an (H, W, 3) uint8 image, as `draw_fog` draws it."""
    return draw_fog(beta, distance, rng).over(image)
