"""Reading COCO-style results beside their annotation file."""

from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from faintsight.core.batches import Boxes, Detections
from faintsight.core.errors import DataFaults, UserError
from faintsight.core.files import read_json
from faintsight.datamodules.fog.coco import read_coco_file, refuse_relative_boxes
from faintsight.datamodules.fog.records import BoxRecord, to_boxes
from faintsight.datamodules.naming import comparable
from faintsight.datamodules.source import ClassSettings
from faintsight.datamodules.stated import NameIndex


def _truth(record: BoxRecord, labels: dict[str, int], settings: ClassSettings) -> Boxes:
    """The boxes as stated, neither clipped nor rounded, as other evaluators take them."""
    objects = [own._replace(name=new) for own in record.objects if (new := settings.renamed(own.name))]
    return to_boxes(objects, np.array([labelled.box for labelled in objects], float).reshape(-1, 4), labels)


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


def _listed(records: dict[Any, BoxRecord], only: Path, truth: Path) -> set[Any]:
    """The ids of the images that a list names."""
    faults: list[str] = []
    named = {record.name for record in NameIndex(list(records.values()), truth).listed(only, faults)}
    if faults:
        raise DataFaults(faults)
    return {image_id for image_id, record in records.items() if record.name in named}


def box_pairs(
    predictions: Path, truth: Path, only: Path | None, settings: ClassSettings
) -> tuple[list[str], list[Detections], list[Boxes]]:
    """The class names, and the detections and labels of every annotated image, or of those that `only` lists."""
    predictions = predictions / "detections.json" if predictions.is_dir() else predictions
    file, results = read_coco_file(truth), read_json(predictions)
    if not file or not any(record.objects for record in file.records.values()) or not isinstance(results, list):
        raise UserError(f"{predictions} must be a list of COCO results, and {truth} a COCO annotation file with boxes.")
    classes = {comparable(new): new for name in file.names.values() if (new := settings.renamed(name))}
    labels = {key: label for label, key in enumerate(classes)}
    rows: dict[Any, list[Any]] = {image_id: [] for image_id in sorted(file.records)}
    find = _image_finder(file.records)
    try:
        for result in results:
            image = find(result)
            stated = result["category"] if "category" in result else file.names.get(result["category_id"])
            if image not in rows:
                raise UserError(
                    f"{predictions} has the unknown image {image}, which {truth} lacks. Give the matching annotations."
                )
            if stated is not None and (name := settings.renamed(stated)) is None:
                continue
            if stated is None or comparable(name or "") not in labels:
                raise UserError(
                    f"{predictions} has the unknown class {stated or result['category_id']}, which {truth} lacks. "
                    "Give the matching annotations, or map the class's name with data.rename."
                )
            rows[image].append((*result["bbox"], result["score"], labels[comparable(name or "")]))
        tables = {image_id: np.array(own, float).reshape(len(own), 6) for image_id, own in rows.items()}
        if not all(np.isfinite(table).all() for table in tables.values()):
            raise ValueError("a value is not a finite number")
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"{predictions} is not valid ({error!r}). Each result needs image_id, category_id, bbox and score."
        ) from error
    wanted = _listed(file.records, only, truth) if only else tables
    detections = {
        image_id: Detections(np.hstack([t[:, :2], t[:, :2] + t[:, 2:4]]), t[:, 4], t[:, 5].astype(np.int64))
        for image_id, t in tables.items()
        if image_id in wanted
    }
    refuse_relative_boxes((own.boxes.max(0) for own in detections.values() if len(own.boxes)), predictions)
    truths = [_truth(file.records[image_id], labels, settings) for image_id in detections]
    return list(classes.values()), list(detections.values()), truths
