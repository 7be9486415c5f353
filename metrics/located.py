"""Matching predicted blobs with targets that are labelled by a box or a point."""

import numpy as np

BOX_MARGIN = 2.0  # pixels
POINT_DISTANCE = 3.0


def are_points(boxes: np.ndarray) -> np.ndarray:
    """(N,) bool: which of (N, 4) xyxy boxes are no larger than one pixel, give or take a label file's rounding."""
    return np.asarray((boxes[:, 2:] - boxes[:, :2] < 1.5).all(1))


def hits(boxes: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """(N, M) bool: whether each centroid lies within each box grown by BOX_MARGIN, or POINT_DISTANCE of each point.

    Args:
        boxes: (N, 4) xyxy pixel edges.
        centroids: (M, 2) row and column; the first pixel's centre is (0, 0).
    """
    offsets = np.abs(centroids[:, ::-1] + 0.5 - (boxes[:, None, :2] + boxes[:, None, 2:]) / 2)
    in_box = (offsets <= (boxes[:, None, 2:] - boxes[:, None, :2]) / 2 + BOX_MARGIN).all(2)
    return np.where(are_points(boxes)[:, None], np.linalg.norm(offsets, axis=2) <= POINT_DISTANCE, in_box)
