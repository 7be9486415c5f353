"""Running users' transforms on a whole image and its labels, before the crop is cut."""

import inspect
import random
from collections.abc import Callable, Sequence
from typing import Any

import albumentations as A
import numpy as np
import torch

from faintsight.core.batches import Boxes
from faintsight.core.errors import UserError

# Takes an image, its labels and a generator, and returns the image and the labels. See docs/extending.md.
Transform = Callable[[np.ndarray, Any, np.random.Generator], tuple[np.ndarray, Any]]


def _albumentation(transform: Any, image: np.ndarray, truth: Any, seed: int) -> tuple[np.ndarray, Any]:
    has_boxes = isinstance(truth, Boxes)
    layout = A.BboxParams("pascal_voc", ["index"], clip=True) if has_boxes else None
    pipeline = A.Compose([transform], bbox_params=layout)
    pipeline.set_random_seed(seed)
    if not has_boxes:
        result = pipeline(image=image, mask=truth.view(np.uint8))
        return result["image"], result["mask"] > 0
    result = pipeline(image=image, bboxes=truth.boxes, index=np.arange(len(truth.labels)))
    kept = Boxes(*(part[np.asarray(result["index"], int)] for part in truth))
    return result["image"], kept._replace(boxes=np.asarray(result["bboxes"], float).reshape(-1, 4))


def check_transform(transform: Any) -> None:
    if not isinstance(transform, A.BasicTransform | A.BaseCompose):
        try:
            inspect.signature(getattr(transform, "forward", transform)).bind("image", "labels", "rng")
        except TypeError as error:
            raise UserError(
                f"{type(transform).__name__} is no transform. Name one of albumentations, or a class whose instances "
                "take (image, labels, rng) and return (image, labels)."
            ) from error


def _fits(result: Any, image: np.ndarray, truth: Any) -> bool:
    if not isinstance(result, tuple) or len(result) != 2 or not isinstance(result[1], type(truth)):
        return False
    pixels, labels = result
    if not isinstance(pixels, np.ndarray) or (pixels.ndim, pixels.shape[2:]) != (image.ndim, image.shape[2:]):
        return False
    return pixels.dtype == np.uint8 if isinstance(truth, Boxes) else labels.shape == pixels.shape


def apply_transforms(
    transforms: Sequence[Transform], image: np.ndarray, truth: Any, seed: int
) -> tuple[np.ndarray, Any]:
    """Transform copies of an image and its labels. One seed gives the same draws for each view of a sample.

    Args:
        image: (H, W) float32 in [0, 1] with an (H, W) bool mask as `truth`, or (H, W, 3) uint8 RGB with Boxes.
    """
    rng = np.random.default_rng(seed)
    for seed_globally in (random.seed, np.random.seed, torch.default_generator.manual_seed):
        seed_globally(seed)  # for transforms that ignore `rng`
    image = image.copy()
    truth = Boxes(*map(np.copy, truth)) if isinstance(truth, Boxes) else truth.copy()
    for transform in transforms:
        if isinstance(transform, A.BasicTransform | A.BaseCompose):
            result = _albumentation(transform, image, truth, int(rng.integers(1 << 32)))
        else:
            result = transform(image, truth, rng)
        if not _fits(result, image, truth):
            wanted = (
                "(H, W, 3) uint8 array and Boxes" if isinstance(truth, Boxes) else "(H, W) array and a mask as large"
            )
            raise UserError(f"The transform {type(transform).__name__} must return (image, labels): an {wanted}.")
        image, truth = result
    return np.ascontiguousarray(image), truth
