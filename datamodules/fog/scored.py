"""Reading COCO-style results beside their annotation file."""

from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from faintsight.core.batches import Boxes, Detections
from faintsight.core.errors import UserError
from faintsight.core.files import read_json
from faintsight.datamodules.fog.coco import is_coco, parse_coco
from faintsight.datamodules.fog.records import BoxRecord, to_boxes
from faintsight.datamodules.splits import comparable


def _truth(record: BoxRecord, labels: dict[str, int]) -> Boxes:
    """The boxes as stated, neither clipped nor rounded, as other evaluators take them."""
    boxes = np.array([labelled.box for labelled in record.objects], float).reshape(-1, 4)
    return to_boxes(record.objects, boxes, labels)


def _image_finder(records: dict[Any, BoxRecord]) -> Any:
    by_stem = defaultdict(list)
    for image_id, record in records.items():
        by_stem[comparable(PurePosixPath(record.name).stem)].append(image_id)
    known: dict[str, Any] = {}

    def find(result: dict[str, Any]) -> Any:
        """`predict` knows an image's file name but not its id, so a name counts for more."""
        if (name := result.get("file_name")) is None:
            return result["image_id"]
        if name not in known:
            same = by_stem.get(comparable(PurePosixPath(name).stem), [])
            same = [image_id for image_id in same if records[image_id].name.endswith(name)] if len(same) > 1 else same
            known[name] = same[0] if len(same) == 1 else name
        return known[name]

    return find


def box_pairs(predictions: Path, truth: Path) -> tuple[list[str], list[Detections], list[Boxes]]:
    """The class names, and the detections and labels of every annotated image."""
    predictions = predictions / "detections.json" if predictions.is_dir() else predictions
    content, results = read_json(truth), read_json(predictions)
    if not is_coco(content) or not content["annotations"] or not isinstance(results, list):
        raise UserError(f"{predictions} must be a list of COCO results, and {truth} a COCO annotation file with boxes.")
    records, ids = parse_coco(content, truth)
    labels: dict[Any, int] = {comparable(name): label for label, name in enumerate(ids)}
    labels |= {number: label for label, number in enumerate(ids.values())}
    rows: dict[Any, list[Any]] = {image_id: [] for image_id in sorted(records)}
    find = _image_finder(records)
    try:
        for result in results:
            image, category = (
                find(result),
                comparable(result["category"]) if "category" in result else result["category_id"],
            )
            if image not in rows or category not in labels:
                what = f"image {image}" if image not in rows else f"class {category}"
                raise UserError(
                    f"{predictions} has the unknown {what}, which {truth} lacks. Give the matching annotation file."
                )
            rows[image].append((*result["bbox"], result["score"], labels[category]))
        tables = [np.array(own, float).reshape(len(own), 6) for own in rows.values()]
        if not all(np.isfinite(table).all() for table in tables):
            raise ValueError("a value is not a finite number")
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"{predictions} is not valid ({error!r}). Each result needs image_id, category_id, bbox and score."
        ) from error
    detections = [
        Detections(np.hstack([t[:, :2], t[:, :2] + t[:, 2:4]]), t[:, 4], t[:, 5].astype(np.int64)) for t in tables
    ]
    return list(ids), detections, [_truth(records[image_id], labels) for image_id in rows]
