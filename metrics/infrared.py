"""IoU, nIoU, F1, Pd and Fa, with the ROC and Pd-against-Fa curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from faintsight.metrics.per_image import PerImageMetric, Results, as_results
from faintsight.models.infrared.blobs import Blobs, find_blobs, mask_blobs

MATCH_DISTANCE = 3.0
CURVE_THRESHOLDS = (0.01, *(step / 20 for step in range(1, 20)), 0.99, 0.999)
COUNTS = (
    "hit_pixels",
    "predicted_pixels",
    "target_pixels",
    "pixels",
    "found",
    "targets",
    "false_pixels",
    "false_targets",
)


def match(targets: Blobs, blobs: Blobs) -> np.ndarray:
    """Which blobs serve a target. At each level, targets in raster order take the first free near blob."""
    matched = np.zeros(len(blobs.areas), bool)
    by_row = np.argsort(blobs.centroids[:, 0], kind="stable")
    rows = blobs.centroids[by_row, 0]
    for centroid in targets.centroids:
        low, high = np.searchsorted(rows, (centroid[0] - MATCH_DISTANCE - 1, centroid[0] + MATCH_DISTANCE + 1))
        near = np.sort(by_row[low:high])
        near = near[~matched[near] & (np.linalg.norm(blobs.centroids[near] - centroid, axis=1) < MATCH_DISTANCE)]
        matched[near[np.unique(blobs.level[near], return_index=True)[1]]] = True
    return matched


def count(probabilities: np.ndarray, mask: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """(thresholds, COUNTS) for one image."""
    levels = len(thresholds)
    targets, blobs = mask_blobs(mask), find_blobs(probabilities, thresholds)
    matched = match(targets, blobs)
    on_target = np.sort(probabilities[mask])
    columns = (
        len(on_target) - np.searchsorted(on_target, thresholds, side="right"),
        np.bincount(blobs.level, blobs.areas, levels),
        len(on_target),
        mask.size,
        np.bincount(blobs.level, matched, levels),
        len(targets.areas),
        np.bincount(blobs.level, blobs.areas * ~matched, levels),
        np.bincount(blobs.level, ~matched, levels),
    )
    return np.stack(np.broadcast_arrays(*columns), axis=1)


def _ratio(part: np.ndarray, whole: np.ndarray, if_empty: float = 1.0) -> np.ndarray:
    return np.divide(part, whole, out=np.full(whole.shape, if_empty), where=whole > 0)


class InfraredMetrics(PerImageMetric):
    """Scores of unpadded (H, W) probability maps against boolean masks.

    `compute` gives `iou`, `niou`, `pd`, `fa`, `false_per_frame` and `f1` at `threshold`; the curves `curve_pd`,
    `curve_fa`, `curve_tpr`, `curve_fpr` and `curve_precision` over `thresholds`; and `image_iou` by `image_id`.
    Without a threshold, it takes the one of `curves` with the best IoU, and gives it as `threshold`.
    """

    def __init__(
        self, threshold: float | None = 0.5, curves: Sequence[float] = CURVE_THRESHOLDS, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.threshold = None if threshold is None else np.float32(threshold)
        self.thresholds = np.unique(np.array(curves if threshold is None else [threshold, *curves], np.float32))

    def update(self, ids: Sequence[int], probabilities: Sequence[np.ndarray], masks: Sequence[np.ndarray]) -> None:
        for image_id, scores, mask in zip(ids, probabilities, masks, strict=True):
            self.keep(image_id, count(np.asarray(scores, np.float32), np.asarray(mask, bool), self.thresholds))

    def compute(self) -> Results:
        records = self.records()
        table = np.array(list(records.values())).reshape(len(records), len(self.thresholds), len(COUNTS))
        hit, predicted, true, pixels, found, targets, false, false_targets = table.sum(0).T
        iou = _ratio(hit, predicted + true - hit)
        level = int(iou.argmax() if self.threshold is None else np.searchsorted(self.thresholds, self.threshold))
        image_hit, image_predicted, image_true = table[:, level, :3].T
        image_iou = _ratio(image_hit, image_predicted + image_true - image_hit)
        pd, fa = _ratio(found, targets), _ratio(false, pixels, 0.0)
        results = {
            "iou": iou[level],
            "threshold": self.thresholds[[level]],
            "niou": image_iou.mean(),
            "pd": pd[level],
            "fa": fa[level],
            "false_per_frame": false_targets[level] / max(len(records), 1),
            "f1": _ratio(2 * hit, predicted + true)[level],
            "thresholds": self.thresholds,
            "curve_pd": pd,
            "curve_fa": fa,
            "curve_tpr": _ratio(hit, true),
            "curve_fpr": _ratio(predicted - hit, pixels - true, 0.0),
            "curve_precision": _ratio(hit, predicted),
            "image_id": np.array(list(records)),
            "image_iou": image_iou,
        }
        return as_results(results)
