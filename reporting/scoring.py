"""Scoring predictions from anywhere, for `command=score`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from faintsight.core.files import fitting_in_memory
from faintsight.metrics.per_image import Results
from faintsight.reporting.document import Document


def score_masks(
    document: Document, predictions: Path, truth: Path, data: Mapping[str, Any], threshold: float | None
) -> Results:
    """Score two folders of masks, and add the curves to the report if the predictions are probabilities."""
    from faintsight.datamodules.infrared.mask_files import TruthSettings
    from faintsight.datamodules.infrared.scored import mask_pairs
    from faintsight.metrics.infrared import CURVE_THRESHOLDS, InfraredMetrics
    from faintsight.models.infrared.segmenter import SegmenterSettings
    from faintsight.reporting.infrared import curves

    inference = SegmenterSettings.parse({} if threshold is None else {"threshold": threshold}, "inference")
    only = data["test_list"] and Path(data["test_list"])
    graded, pairs = mask_pairs(predictions, truth, only, TruthSettings.take(data, "data")[0])
    metric = InfraredMetrics(inference.threshold, CURVE_THRESHOLDS if graded else ())
    for index, (probabilities, mask) in enumerate(pairs):
        metric.update([index], [probabilities], [mask])
    results = metric.compute()
    document.pictures += curves(results) if graded else []
    return results


def score_boxes(document: Document, predictions: Path, truth: Path, data: Mapping[str, Any]) -> Results:
    """Score COCO results against an annotation file, and add the classes' scores to the report."""
    from faintsight.datamodules.fog.scored import box_pairs
    from faintsight.datamodules.source import ClassSettings
    from faintsight.metrics.detection import DetectionMetrics
    from faintsight.reporting.fog import class_table, precision_recall

    only = data["test_list"] and Path(data["test_list"])
    with fitting_in_memory(truth):
        classes, detections, truths = box_pairs(predictions, truth, only, ClassSettings.take(data, "data")[0])
    metric = DetectionMetrics(len(classes))
    metric.update(range(len(truths)), detections, truths)
    results = metric.compute()
    document.tables.append(class_table(results, classes))
    document.pictures.append(precision_recall(results, classes))
    return results
