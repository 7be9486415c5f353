"""Telling which annotation format a folder holds."""

from pathlib import Path

from faintsight.core.errors import DataFaults, UserError, log
from faintsight.core.files import list_files
from faintsight.datamodules.fog.coco import read_coco
from faintsight.datamodules.fog.pairing import ImageIndex
from faintsight.datamodules.fog.records import Annotations, BoxRecord
from faintsight.datamodules.fog.voc import read_voc
from faintsight.datamodules.fog.yolo import read_yolo

READERS = {"voc": (".xml", read_voc), "coco": (".json", read_coco), "yolo": (".txt", read_yolo)}


def read_annotations(root: Path, chosen: str | None, faults: list[str]) -> Annotations:
    """The records of the first format that describes any image below `root`."""
    images, files = ImageIndex(root), list_files(root, {suffix for suffix, _ in READERS.values()})
    for name, (suffix, read) in READERS.items():
        if chosen in (None, name):
            found = read([path for path in files if path.suffix.lower() == suffix], images, faults)
            if found.records:
                return found._replace(records=found.records + _unlabelled(name, found.records, images, faults))
    if faults:
        raise DataFaults(faults)
    raise UserError(
        f"{root} holds no image with labels. Set data.root to the folder with the images and "
        "their COCO JSON, Pascal VOC XML or YOLO text files."
    )


def _unlabelled(name: str, records: list[BoxRecord], images: ImageIndex, faults: list[str]) -> list[BoxRecord]:
    """The images without a label file that lie beside labelled ones."""
    described: dict[Path, BoxRecord] = {}
    for record in records:
        if (first := described.setdefault(record.image, record)) is not record:
            faults.append(f"{first.annotation} and {record.annotation} both describe {record.image}. Keep one of them.")
    folders = {path.parent for path in described}
    rest = [path for path in images.paths if path.parent in folders and path not in described]
    if rest and name != "voc":
        meaning = "count as showing no object" if name == "yolo" else "are not used"
        log.warning("%d images have no labels and %s, such as %s.", len(rest), meaning, rest[0])
    return [BoxRecord(images.name(path), path, path if name == "yolo" else None) for path in rest if name != "coco"]
