"""Reading a mask, and matching it to its image, by name and by size."""

import re
from pathlib import Path

import cv2
import numpy as np

from faintsight.core.errors import UserError
from faintsight.core.images import full_scale, read_image

MASK_SUFFIX = re.compile(r"[_.-](?:pixels0|mask|gt|label|seg)$", re.IGNORECASE)
ASPECT_TOLERANCE = 0.01


def read_levels(path: Path) -> np.ndarray:
    """A mask file as (H, W) levels: its brightest channel, and 0 where it is transparent."""
    pixels = read_image(path)
    if pixels.ndim == 2:
        return pixels
    levels = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    if pixels.shape[2] == 4 and pixels[..., 3].min() < pixels[..., 3].max():
        painted = pixels[..., 3] > 127
        return levels * painted if levels[painted].any() else painted * np.uint8(255)
    return levels


def read_mask(path: Path) -> np.ndarray:
    """(H, W) bool. Soft edges are cut at half of white; dim masks hold labels, so all but 0 counts."""
    levels = read_levels(path)
    middle = full_scale(levels) / 2
    return levels > (middle if levels.max() > middle else 0)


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
