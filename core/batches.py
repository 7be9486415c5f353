"""What passes between data, networks and metrics."""

from typing import Any, Literal, NamedTuple

import numpy as np
from torch import Tensor

UNSEARCHED = -2  # in place of the false alarms of a training frame that the last search for them did not reach
MIN_VISIBLE = 0.25  # An object of which a crop shows less becomes an ignored region.


class SegBatch(NamedTuple):
    """Infrared training crops."""

    images: Tensor  # (B, 1, H, W) float32, normalised
    targets: Tensor  # (B, 1, H, W) float32 masks, 0 or 1
    unlabelled: Tensor | None = None  # crops of `data.unlabelled`, like `images`


class BoxTargets(NamedTuple):
    """Labels of a batch, padded to one length N. A label of -1 is padding."""

    boxes: Tensor  # (B, N, 4) xyxy pixels
    labels: Tensor  # (B, N) int64
    ignored: Tensor  # (B, N) bool: a crowd or group region

    @property
    def real(self) -> Tensor:
        return (self.labels >= 0) & ~self.ignored


class FogBatch(NamedTuple):
    """Aligned training views, as (B, 3, H, W) uint8. A view that nothing reads is None."""

    foggy: Tensor
    clear: Tensor | None
    high: Tensor | None  # `windows` at twice the resolution
    windows: list[tuple[int, int]]  # top and left of the part of `foggy` that `high` shows
    targets: BoxTargets
    foggy_labels: bool = True  # whether `targets` may be learnt from on the foggy view
    unlabelled: Tensor | None = None  # crops of `data.unlabelled`, like `foggy`

    @property
    def images(self) -> Tensor:
        """The view that boxes are learnt from."""
        return self.foggy if self.foggy_labels or self.clear is None else self.clear


class RequiredViews(NamedTuple):
    """What a training method reads of a batch besides its labelled images."""

    clear: bool = False
    high: Literal["foggy", "clear"] | None = None  # which view is also given at twice the resolution
    unlabelled: bool = False


class Boxes(NamedTuple):
    """The labelled objects of one image, in its own pixels. N may be 0."""

    boxes: np.ndarray  # (N, 4) xyxy
    labels: np.ndarray  # (N,) indices into the class names
    ignored: np.ndarray  # (N,) bool
    areas: np.ndarray  # (N,) the area that decides between small, medium and large


class Detections(NamedTuple):
    """The predicted objects of one image, in its own pixels, best first."""

    boxes: np.ndarray  # (N, 4) xyxy
    scores: np.ndarray  # (N,)
    labels: np.ndarray  # (N,) indices into the class names


class EvalBatch(NamedTuple):
    """Whole images at their own sizes, as the reader gave them."""

    ids: list[int]  # positions in the split
    images: list[np.ndarray]
    truths: list[Any]  # masks or Boxes
    frames: list[tuple[int, int]] | None = None  # where earlier frames are used: each image's sequence and number in it
