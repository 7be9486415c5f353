"""Telling which annotation format a folder holds, and what its images without labels mean."""

from pathlib import Path

from faintsight.core.errors import DataFaults, UserError, log, some
from faintsight.datamodules.fog.coco import read_coco
from faintsight.datamodules.fog.cvat import read_cvat
from faintsight.datamodules.fog.labelme import read_labelme
from faintsight.datamodules.fog.pairing import IMAGE_FOLDERS, ImageIndex
from faintsight.datamodules.fog.records import Annotations, BoxRecord
from faintsight.datamodules.fog.voc import read_voc
from faintsight.datamodules.fog.yolo import read_yolo
from faintsight.datamodules.inventory import Inventory
from faintsight.datamodules.naming import MASK_SUFFIX, comparable, is_label_image, split_of_folders, words

# By name: the suffix, the reader, and whether each image has a file of its own.
READERS = {
    "voc": (".xml", read_voc, True),
    "coco": (".json", read_coco, False),
    "cvat": (".xml", read_cvat, False),
    "labelme": (".json", read_labelme, True),
    "yolo": (".txt", read_yolo, True),
}
_BACKGROUND_WORDS = {"background", "backgrounds", "bg", "negative", "negatives"}


def read_annotations(inventory: Inventory, chosen: str | None, faults: list[str]) -> Annotations:
    if (found := find_annotations(inventory, chosen, faults)) is None:
        raise UserError(
            f"{inventory.root} holds no image with labels. Set data.root to the folder with the images and their "
            "COCO or LabelMe JSON, Pascal VOC or CVAT XML, or YOLO text files."
        )
    return found


def find_annotations(inventory: Inventory, chosen: str | None, faults: list[str]) -> Annotations | None:
    """The records of the first format that is there, unless a later one labels over twice as many images."""
    images, best, weight = ImageIndex(inventory), None, 0
    complaints: dict[str, list[str]] = {}
    for name, (suffix, read, per_image) in READERS.items():
        files = inventory.having({suffix})
        if chosen in (None, name) and 2 * weight < min(
            len(images.paths), len(files) if per_image else len(images.paths)
        ):
            found = read(files, images, complaints.setdefault(name, []))
            if len(found.records) > 2 * weight or (best is None and complaints[name]):
                best, weight = (name, found), len(found.records)
    if best is None:
        return None
    name, found = best
    faults += complaints[name]
    if not found.records:
        raise DataFaults(faults)
    for paths, reason in found.passed_over:
        inventory.leave_out(paths, reason)
    described: dict[Path, BoxRecord] = {}
    for record in found.records:
        if (first := described.setdefault(record.image, record)) is not record:
            faults.append(f"{first.annotation} and {record.annotation} both describe {record.image}. Keep one of them.")
    return found._replace(records=found.records + _unlabelled(name, described, images, faults))


def _unlabelled(name: str, described: dict[Path, BoxRecord], images: ImageIndex, faults: list[str]) -> list[BoxRecord]:
    """The images that should have a label file and lack one. In YOLO's format they show no object."""
    inventory = images.inventory
    if not READERS[name][2]:
        return []

    def tree(image: Path) -> tuple[tuple[str, ...], str | None]:
        """The `images` folder that it lies in at any depth, or else its own folder; and its split."""
        folders = inventory.folders(image)
        depth = next((depth for depth, folder in enumerate(folders, 1) if folder.lower() in IMAGE_FOLDERS), None)
        return folders[:depth], split_of_folders(folders)

    def is_background(image: Path) -> bool:
        if is_label_image(image.relative_to(images.root)):
            return False
        said = {word for folder in inventory.folders(image) for word in words(folder)}
        return bool(said & _BACKGROUND_WORDS) or (tree(image) in trees and not said & {"unlabeled", "unlabelled"})

    folders, stems = {path.parent for path in described}, {path.with_suffix("") for path in described}
    trees = set(map(tree, described))
    rest = [
        path
        for path in images.paths
        if path.with_suffix("") not in stems
        and not MASK_SUFFIX.search(path.stem)
        and (path.parent in folders or (name == "yolo" and is_background(path)))
    ]
    if name != "yolo":
        return [BoxRecord(images.name(path), path, None) for path in rest]
    in_other_format = {comparable(path.stem): path for path in inventory.having({".xml", ".json"})}
    faults += [
        f"{image} has no YOLO file, but has {other}. Save all labels in one format."
        for image in rest
        if (other := in_other_format.get(comparable(image.stem)))
    ]
    if rest:
        log.warning("%d images have no labels and count as showing no object: %s.", len(rest), some(rest))
    return [BoxRecord(images.name(path), path, path) for path in rest]
