"""COCO JSON: annotation files with images, categories and boxes."""

import math
from pathlib import Path
from typing import Any

from faintsight.core.errors import UserError
from faintsight.core.files import read_json
from faintsight.datamodules.fog.pairing import ImageIndex
from faintsight.datamodules.fog.records import Annotations, BoxRecord, Labelled
from faintsight.datamodules.splits import split_of_folder


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and {"images", "annotations", "categories"} <= content.keys()


def parse_coco(content: Any, path: Path) -> tuple[dict[Any, BoxRecord], dict[str, int]]:
    """The records by image id, with file names as stated, and the classes' ids by name."""
    try:
        names = {int(category["id"]): str(category["name"] or "").strip() for category in content["categories"]}
        if not all(name and min(name) >= " " for name in names.values()):
            raise UserError(f"{path} has a category whose name is empty or holds control characters. Name it plainly.")
        records = {}
        for image in content["images"]:
            size = (int(image.get("width") or 0), int(image.get("height") or 0))
            name, number = (
                str(image.get("file_name", image["id"])),
                image["id"] if isinstance(image["id"], int) else None,
            )
            records[image["id"]] = BoxRecord(name, Path(name), path, size=size if all(size) else None, image_id=number)
        if len(records) < len(content["images"]) or len(set(names.values())) < len(content["categories"]):
            raise UserError(f"{path} gives one id or name to two images or categories. Make them unique.")
        for entry in content["annotations"]:
            if int(entry["category_id"]) not in names:
                raise UserError(f"{path} uses the unknown class {entry['category_id']}. Add it to its categories.")
            if entry["image_id"] not in records:
                raise UserError(f"{path} has a box for the unknown image {entry['image_id']}. Add it to its images.")
            x, y, width, height = map(float, entry["bbox"])
            if not math.isfinite(x + y + width + height):
                raise ValueError(f"the box {entry['bbox']} is not four numbers")
            area = float(entry["area"]) if entry.get("area") else None
            box, crowd = (x, y, x + width, y + height), bool(int(entry.get("iscrowd") or 0))
            records[entry["image_id"]].objects.append(Labelled(names[int(entry["category_id"])], box, crowd, area))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{path} is not a valid COCO annotation file ({error!r}). Export it again.") from error
    return records, {name: number for number, name in names.items()}


def read_coco(files: list[Path], images: ImageIndex, faults: list[str]) -> Annotations:
    # The official download keeps captions and keypoints for the same images beside the instances.
    files = [path for path in files if path.name.lower().startswith("instances")] or files
    found = []
    classes: dict[str, int] = {}
    for path in files:
        if not is_coco(content := read_json(path)):
            continue
        records, declared = parse_coco(content, path)
        classes |= declared
        split = next(filter(None, map(split_of_folder, path.stem.replace("-", "_").replace(".", "_").split("_"))), None)
        for record in records.values():
            if image := images.find(record.name, path):
                record.image, record.name, record.stated_split = image, images.name(image), split
                found.append(record)
            else:
                faults.append(
                    f"{path} names {record.name}, but {images.root} has no such image. Add it, or remove its entry."
                )
    if len(set(classes.values())) < len(classes):  # Files that number their classes differently.
        classes = {name: number for number, name in enumerate(sorted(classes), 1)}
    return Annotations("COCO JSON", found, classes)
