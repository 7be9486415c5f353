"""IoU, nIoU, F1, Pd and Fa, with the ROC and Pd-against-Fa curves; for boxes and points, found and false targets."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from faintsight.core.batches import Boxes
from faintsight.metrics.located import hits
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


def count_located(probabilities: np.ndarray, truth: Boxes, thresholds: np.ndarray) -> np.ndarray:
    """As `count`, for boxes and points. They say nothing of pixels, so all counts of pixels are 0."""
    levels, blobs = len(thresholds), find_blobs(probabilities, thresholds)
    near = hits(truth.boxes, blobs.centroids)
    table = np.zeros((levels, len(COUNTS)))
    for own in near[~truth.ignored]:
        table[np.unique(blobs.level[own]), COUNTS.index("found")] += 1
    table[:, COUNTS.index("targets")] = np.count_nonzero(~truth.ignored)
    table[:, COUNTS.index("false_targets")] = np.bincount(blobs.level[~near.any(0)], minlength=levels)
    return table


def _ratio(part: np.ndarray, whole: np.ndarray, if_empty: float = 1.0) -> np.ndarray:
    return np.divide(part, whole, out=np.full(whole.shape, if_empty), where=whole > 0)


class InfraredMetrics(PerImageMetric):
    """Scores of unpadded (H, W) probability maps against boolean masks, or against Boxes.

    `compute` gives `iou`, `niou`, `pd`, `fa`, `false_per_frame` and `f1` at `threshold`; the curves `curve_pd`,
    `curve_fa`, `curve_tpr`, `curve_fpr` and `curve_precision` over `thresholds`; and `image_iou` by `image_id`.
    Without a threshold, it takes the one of `curves` with the best IoU, and gives it as `threshold`.

    Boxes and points count towards `pd` and `false_per_frame` alone, and add `target_f1`, `curve_false_per_frame` and
    `image_errors`, the missed and false targets. If no image has a mask, the scores of pixels are left out, and the
    best threshold is that of `target_f1`.
    """

    def __init__(
        self, threshold: float | None = 0.5, curves: Sequence[float] = CURVE_THRESHOLDS, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.threshold = None if threshold is None else np.float32(threshold)
        self.thresholds = np.unique(np.array(curves if threshold is None else [threshold, *curves], np.float32))

    def update(
        self, ids: Sequence[int], probabilities: Sequence[np.ndarray], masks: Sequence[np.ndarray | Boxes]
    ) -> None:
        for image_id, own, truth in zip(ids, probabilities, masks, strict=True):
            scores = np.asarray(own, np.float32)
            if isinstance(truth, Boxes):
                self.keep(image_id, count_located(scores, truth, self.thresholds))
            else:
                self.keep(image_id, count(scores, np.asarray(truth, bool), self.thresholds))

    def compute(self) -> Results:
        records = self.records()
        table = np.array(list(records.values())).reshape(len(records), len(self.thresholds), len(COUNTS))
        images = dict(zip(COUNTS, table.T, strict=True))  # each (thresholds, images)
        has_mask = images["pixels"][0] > 0
        only_located = bool(records) and not has_mask.any()
        hit, predicted, true, pixels, found, targets, false, false_targets = table.sum(0).T
        iou, target_f1 = _ratio(hit, predicted + true - hit), _ratio(2 * found, targets + found + false_targets)
        best = (target_f1 if only_located else iou).argmax()
        level = int(best if self.threshold is None else np.searchsorted(self.thresholds, self.threshold))
        image_hit, image_predicted, image_true = table[:, level, :3].T
        image_iou = np.where(has_mask, _ratio(image_hit, image_predicted + image_true - image_hit), np.nan)
        pd, fa = _ratio(found, targets), _ratio(false, pixels, 0.0)
        false_per_frame = false_targets / max(len(records), 1)
        results = {
            "threshold": self.thresholds[[level]],
            "pd": pd[level],
            "false_per_frame": false_per_frame[level],
            "thresholds": self.thresholds,
            "curve_pd": pd,
            "image_id": np.array(list(records)),
        }
        if not only_located:
            results = {"iou": iou[level], "niou": image_iou[has_mask].mean()} | results
            results |= {
                "fa": fa[level],
                "f1": _ratio(2 * hit, predicted + true)[level],
                "curve_fa": fa,
                "curve_tpr": _ratio(hit, true),
                "curve_fpr": _ratio(predicted - hit, pixels - true, 0.0),
                "curve_precision": _ratio(hit, predicted),
                "image_iou": image_iou,
            }
        if not has_mask.all():
            results |= {
                "target_f1": target_f1[level],
                "curve_false_per_frame": false_per_frame,
                "image_errors": (images["targets"] - images["found"] + images["false_targets"])[level],
            }
        return as_results(results)
