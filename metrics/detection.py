"""The paper's all-point mAP (Eq. 19) and COCO's six measures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from hotcoco import COCO, COCOeval
from pycocotools.mask import iou as box_overlaps

from faintsight.core.batches import Boxes, Detections
from faintsight.metrics.per_image import PerImageMetric, Results, as_results

MATCH_IOU = 0.5
RECALLS = np.linspace(0, 1, 101)
SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}
HIT, FALSE, IGNORED = 1, 0, -1


def xywh(boxes: np.ndarray) -> np.ndarray:
    """Rounded just enough to undo the error of adding and subtracting x and y."""
    return np.concatenate([boxes[:, :2], (boxes[:, 2:] - boxes[:, :2]).round(9)], axis=1)


def judge(found: Detections, truth: Boxes) -> np.ndarray:
    """HIT, FALSE or IGNORED for each detection, by Pascal VOC's rule: only its best-fitting object counts."""
    verdicts = np.full(len(found.scores), FALSE)
    if not len(found.scores) or not len(truth.labels):
        return verdicts
    overlaps = box_overlaps(xywh(found.boxes), xywh(truth.boxes), truth.ignored.astype(np.uint8))
    overlaps = overlaps * (found.labels[:, None] == truth.labels)
    on_objects = overlaps * ~truth.ignored
    order = np.argsort(-found.scores, kind="stable")
    fitting = order[on_objects.max(1)[order] >= MATCH_IOU]
    verdicts[(overlaps * truth.ignored).max(1) >= MATCH_IOU] = IGNORED
    verdicts[fitting[np.unique(on_objects.argmax(1)[fitting], return_index=True)[1]]] = HIT
    return verdicts


def average_precision(scores: np.ndarray, verdicts: np.ndarray, objects: int) -> tuple[float, np.ndarray]:
    """The area under the precision envelope, and that envelope at RECALLS. NaN without objects."""
    if not objects:
        return np.nan, np.full(len(RECALLS), np.nan)
    hits = verdicts[verdicts != IGNORED][np.argsort(-scores[verdicts != IGNORED], kind="stable")]
    found = hits.cumsum()
    envelope = np.maximum.accumulate((found / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return float((envelope * hits).sum() / objects), np.append(envelope, 0)[np.searchsorted(found / objects, RECALLS)]


def coco_truth(truths: dict[int, Boxes], class_ids: Sequence[int], names: Sequence[str]) -> dict[str, Any]:
    """A COCO annotation file's content. Its ids start at 1, because evaluators never match an id of 0."""
    rows = (
        {"image_id": image_id, "category_id": class_ids[label], "bbox": box, "area": area, "iscrowd": int(ignored)}
        for image_id, truth in truths.items()
        for box, label, ignored, area in zip(*(part.tolist() for part in (xywh(truth.boxes), *truth[1:])), strict=True)
    )
    return {
        "info": {},
        "images": [{"id": image_id} for image_id in truths],
        "categories": [{"id": number, "name": name} for number, name in zip(class_ids, names, strict=True)],
        "annotations": [{"id": number, **row} for number, row in enumerate(rows, 1)],
    }


def _mean(values: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """The mean of what an evaluator did not mark as absent with -1; NaN if that is nothing."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(values >= 0, values, 0).sum(axes) / (values >= 0).sum(axes))


def coco_measures(rows: np.ndarray, truths: dict[int, Boxes], classes: int) -> dict[str, np.ndarray]:
    """COCO's measures, overall and as `class_*`, for rows of image id, xywh, score and label."""
    content = coco_truth(truths, range(classes), [str(label) for label in range(classes)])
    for image in content["images"]:
        image.update(width=0, height=0)
    truth = COCO(content)
    evaluation = COCOeval(truth, truth.load_res(rows), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    assert evaluation.eval is not None
    precision = np.asarray(evaluation.eval["precision"])[..., -1]  # IoU, recall, class, size
    parts = {"ap": precision[..., 0], "ap50": precision[:1, ..., 0], "ap75": precision[5:6, ..., 0]}
    parts |= {f"ap_{size}": precision[..., number] for number, size in enumerate(SIZES, 1)}
    overall = {name: _mean(part, (0, 1, 2)) for name, part in parts.items()}
    small_at_50 = {"ap50_small": _mean(precision[:1, ..., 1], (0, 1, 2))}
    return overall | small_at_50 | {f"class_{name}": _mean(part, (0, 1)) for name, part in parts.items()}


class DetectionMetrics(PerImageMetric):
    """Scores of detections against labelled boxes, both in the original images' pixels.

    `compute` gives `map50`, `ap`, `ap50`, `ap75`, `ap_small`, `ap_medium` and `ap_large`, each also as
    `class_*`; `ap50_small`; `class_objects`; the curves `class_precision` over RECALLS; and all
    `detections` as rows of image id, xywh, score and label. A measure without objects is NaN.
    """

    def __init__(self, classes: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.classes = classes

    def update(self, ids: Sequence[int], detections: Sequence[Detections], truths: Sequence[Boxes]) -> None:
        for image_id, found, truth in zip(ids, detections, truths, strict=True):
            predicted = np.column_stack([xywh(found.boxes), found.scores, found.labels, judge(found, truth)])
            self.keep(image_id, np.concatenate([[len(predicted)], predicted.ravel(), np.column_stack(truth).ravel()]))

    def compute(self) -> Results:
        predicted, truths = [], {}
        for image_id, record in self.records().items():
            found, true = np.split(record[1:].reshape(-1, 7), [int(record[0])])
            predicted.append(np.column_stack([np.full(len(found), image_id), found]))
            truths[image_id] = Boxes(true[:, :4], true[:, 4].astype(np.int64), true[:, 5] > 0, true[:, 6])
        rows = np.concatenate(predicted)
        objects = np.bincount(np.concatenate([t.labels[~t.ignored] for t in truths.values()]), minlength=self.classes)
        by_class = np.split(
            rows[np.argsort(rows[:, 6], kind="stable")],
            np.bincount(rows[:, 6].astype(int), minlength=self.classes).cumsum(),
        )
        curves = [
            average_precision(own[:, 5], own[:, 7], int(count)) for own, count in zip(by_class, objects, strict=False)
        ]
        class_map50 = np.array([area for area, _ in curves])
        results = {
            "map50": _mean(class_map50, (0,)),
            **coco_measures(np.ascontiguousarray(rows[:, :7]), truths, self.classes),
            "class_map50": class_map50,
            "class_objects": objects,
            "class_precision": np.stack([curve for _, curve in curves]),
            "image_id": np.array(list(truths)),
            "detections": rows[:, :7],
        }
        return as_results(results)
