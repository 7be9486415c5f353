"""Matching a mask to its image, by name and by size."""

import re
from pathlib import Path

import cv2
import numpy as np

from models.errors import UserError

MASK_SUFFIX = re.compile(r"[_.-](?:pixels0|mask|gt|label|seg)$", re.IGNORECASE)
ASPECT_TOLERANCE = 0.01


def without_mask_suffix(name: str) -> str:
    return MASK_SUFFIX.sub("", name)


def fit_mask(mask: np.ndarray, shape: tuple[int, ...], mask_path: Path, image_path: Path) -> np.ndarray:
    """The mask at the image's size. Only a scaled copy of the same view can be lined up."""
    height, width = shape
    if mask.shape == shape:
        return mask
    if abs(mask.shape[1] * height / (mask.shape[0] * width) - 1) > ASPECT_TOLERANCE:
        raise UserError(
            f"{mask_path} is {mask.shape[1]}x{mask.shape[0]} but {image_path} is {width}x{height}. "
            f"Export the mask at {width}x{height}, or remove the pair."
        )
    return cv2.resize(mask.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST_EXACT) > 0
