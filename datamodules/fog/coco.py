"""COCO JSON: annotation files with images, categories and boxes."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from faintsight.core.errors import UserError
from faintsight.core.files import read_json
from faintsight.datamodules.fog.pairing import ImageIndex
from faintsight.datamodules.fog.records import Annotations, BoxRecord, Labelled, merged_ids, turned
from faintsight.datamodules.naming import comparable, split_mentioned, split_named

_OTHER_TASKS = ("captions", "person_keypoints", "stuff", "panoptic", "image_info", "labels")
_COCO_KEY = re.compile(rb'"(?:images|annotations|categories)"\s*:\s*\[')


class CocoFile(NamedTuple):
    records: dict[Any, BoxRecord]  # by image id, with their file names as stated
    names: dict[int, str]  # of the classes, by id
    parents: set[str]  # the classes that are the supercategory of another


def _without_outlines(entry: dict[str, Any]) -> dict[str, Any]:
    entry.pop("segmentation", None)  # Most of a file's memory.
    return entry


def refuse_relative_boxes(boxes: Iterable[Sequence[float]], path: Path) -> None:
    """Refuse xyxy boxes that all lie within the first pixel or so."""
    if 0 < max((max(box) for box in boxes), default=0) < 2:
        raise UserError(
            f"{path} gives its boxes as fractions of the image. "
            "COCO's are [x, y, width, height] in pixels: multiply them by the image's width and height."
        )


def _record(image: dict[str, Any], path: Path) -> BoxRecord:
    size = (int(image.get("width") or 0), int(image.get("height") or 0))
    name = str(image.get("file_name") or image.get("filename") or image.get("coco_url") or image["id"])
    record = BoxRecord(name, Path(name), path, size=size if all(size) else None)
    record.image_id = image["id"] if isinstance(image["id"], int) else None
    extra = image.get("extra_info")  # FLIR's
    if (video := image.get("video_id", extra.get("video_id") if isinstance(extra, dict) else None)) is not None:
        record.group, record.frame = f"video {video} of {path}", int(image.get("frame_id", record.image_id) or 0)
    return record


def _labelled(entry: dict[str, Any], name: str) -> Labelled:
    x, y, width, height = map(float, entry["bbox"])
    attributes = entry.get("attributes")
    degrees = float(attributes.get("rotation") or 0) if isinstance(attributes, dict) else 0  # CVAT's
    if not math.isfinite(x + y + width + height + degrees):
        raise ValueError(f"the box {entry['bbox']} is not four numbers")
    area = float(entry["area"]) if entry.get("area") else None
    return Labelled(name, turned((x, y, x + width, y + height), degrees), bool(int(entry.get("iscrowd") or 0)), area)


def read_coco_file(path: Path) -> CocoFile | None:
    """None for JSON of another kind."""
    content = read_json(path, _without_outlines)
    if not isinstance(content, dict) or not {"images", "categories"} <= content.keys():
        return None
    if (entries := content.get("annotations", content.get("annotation"))) is None:
        return None
    try:
        names = {int(category["id"]): str(category["name"] or "").strip() for category in content["categories"]}
        if not all(name and min(name) >= " " for name in names.values()):
            raise UserError(f"{path} has a category whose name is empty or holds control characters. Name it plainly.")
        parents = {str(own.get("supercategory")) for own in content["categories"]} & {
            names[int(own["id"])] for own in content["categories"] if own.get("supercategory") == "none"
        }
        records = {image["id"]: _record(image, path) for image in content["images"]}
        if len(records) < len(content["images"]) or len(names) < len(content["categories"]):
            raise UserError(f"{path} gives one id to two images or categories. Make them unique.")
        for entry in entries:
            if int(entry["category_id"]) not in names:
                raise UserError(f"{path} uses the unknown class {entry['category_id']}. Add it to its categories.")
            if entry["image_id"] not in records:
                raise UserError(f"{path} has a box for the unknown image {entry['image_id']}. Add it to its images.")
            records[entry["image_id"]].objects.append(_labelled(entry, names[int(entry["category_id"])]))
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise UserError(f"{path} is not a valid COCO annotation file ({error!r}). Export it again.") from error
    refuse_relative_boxes((own.box for record in records.values() for own in record.objects), path)
    return CocoFile(records, names, parents)


def _is_meant_as_coco(path: Path) -> bool:
    """Of a file that is not valid JSON: whether it is damaged labels, and not a log or the like."""
    if split_named(path.stem) or re.search("instances|annotation|coco", path.stem.lower()) or not path.is_file():
        return True
    with path.open("rb") as stream:
        return bool(_COCO_KEY.search(stream.read(1 << 20)))


def _precedence(path: Path) -> tuple[bool, bool, bool]:
    """Of files that describe the same images, `instances_train` goes before `train`, `trainval` and `all`."""
    stem = path.stem.lower()
    return not stem.startswith("instances"), not split_mentioned(path.stem), bool(re.search("train.?val", stem))


def _superseded(files: list[Path]) -> list[Path]:
    """The official download's files for other tasks, and 2014's beside 2017's, which divides the same pictures anew."""
    stems = [path.stem.lower() for path in files]
    has_instances = any(stem.startswith("instances") for stem in stems)
    has_2017 = not {"instances_train2017", "instances_val2017"}.isdisjoint(stems)
    return [
        path
        for path, stem in zip(files, stems, strict=True)
        if (has_instances and stem.startswith(_OTHER_TASKS)) or (has_2017 and stem.endswith("2014"))
    ]


def _with_images(records: Iterable[BoxRecord], path: Path, images: ImageIndex, faults: list[str]) -> list[BoxRecord]:
    """Another extension than the stated one is taken only if all images were converted, and never among labels."""
    pairs = [(record, images.find(record.name, path)) for record in records]
    exact = [
        image is not None and comparable(image.name) == comparable(PurePosixPath(record.name.replace("\\", "/")).name)
        for record, image in pairs
    ]
    found, converted = [], not any(exact)
    for (record, image), is_exact in zip(pairs, exact, strict=True):
        if image and (is_exact or (converted and not images.among_labels(image))):
            record.image, record.name, record.stated_split = image, images.name(image), split_mentioned(path.stem)
            found.append(record)
        else:
            faults.append(
                f"{path} names {record.name}, but {images.root} has no such image. Add it, or remove its entry."
            )
    return found


def read_coco(files: list[Path], images: ImageIndex, faults: list[str]) -> Annotations:
    superseded, repeating = _superseded(files), []
    records, read, described = [], [], dict[Path, tuple[bool, ...]]()
    for path in sorted(set(files) - set(superseded), key=lambda path: (_precedence(path), path)):
        own_faults: list[str] = []
        try:
            if not (file := read_coco_file(path)):
                continue
            found = _with_images(file.records.values(), path, images, own_faults)
        except UserError as error:
            faults += [str(error)] if _is_meant_as_coco(path) or not isinstance(error.__cause__, ValueError) else []
            continue
        rank = _precedence(path)
        if any(described.get(record.image, rank) < rank for record in found):
            repeating.append(path)
            continue
        described |= dict.fromkeys((record.image for record in found), rank)
        records += found
        read.append(file)
        faults += own_faults
    passed_over = [(superseded, "are for another task or year"), (repeating, "repeat another annotation file's images")]
    idle = {name for file in read for name in file.parents} - {own.name for record in records for own in record.objects}
    idle -= {name for file in read for name in file.parents if list(file.names.values()).count(name) > 1}
    return Annotations("COCO JSON", records, merged_ids(file.names for file in read), passed_over, idle)
