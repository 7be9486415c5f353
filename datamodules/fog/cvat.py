"""CVAT's own format, "CVAT for images": one XML file for all images."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from faintsight.core.errors import UserError
from faintsight.datamodules.fog.markup import read_xml
from faintsight.datamodules.fog.pairing import ImageIndex
from faintsight.datamodules.fog.records import NOWHERE, Annotations, BoxRecord, Labelled, enclosing, turned
from faintsight.datamodules.naming import split_mentioned


def _labelled(shape: Element) -> Labelled:
    """Lines, skeletons and shapes of several points are counted as dropped boxes."""

    def numbers(*keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    box: tuple[float, ...] = NOWHERE
    degrees = float(shape.get("rotation", 0))
    if shape.tag == "box":
        box = turned(tuple(numbers("xtl", "ytl", "xbr", "ybr")), degrees)
    elif shape.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        box = turned((x - across, y - down, x + across, y + down), degrees, is_ellipse=True)
    elif shape.tag == "mask":
        x, y, width, height = numbers("left", "top", "width", "height")
        box = (x, y, x + width, y + height)
    elif shape.tag == "polygon" or (shape.tag == "points" and ";" not in shape.attrib["points"]):
        box = enclosing([float(number) for number in re.split("[,;]", shape.attrib["points"])])
    return Labelled(shape.attrib["label"], box)


def _records(root: Element, path: Path, images: ImageIndex, faults: list[str]) -> list[BoxRecord]:
    if root.find("track") is not None:
        raise UserError(f"{path} holds video tracks. Export the task as 'CVAT for images' or COCO, with its images.")
    records = []
    for entry in root.findall("image"):
        name, subset = entry.attrib["name"], entry.get("subset", "")
        # A video's frames are named without an extension.
        if not (image := images.find(f"{subset}/{name}", path) or images.find(f"{subset}/{name}.png", path)):
            faults.append(f"{path} names {name}, but {images.root} has no such image. Export it with its images.")
            continue
        objects = [_labelled(shape) for shape in entry if shape.tag != "tag"]
        size = int(entry.attrib["width"]), int(entry.attrib["height"])
        records.append(BoxRecord(images.name(image), image, path, objects, size, stated_split=split_mentioned(subset)))
    return records


def read_cvat(files: list[Path], images: ImageIndex, faults: list[str]) -> Annotations:
    records, names = [], set()
    for path in files:
        try:
            if (root := read_xml(path, "annotations")) is not None:
                records += _records(root, path, images, faults)
                names |= {label.text for label in root.findall("meta/*/labels/label/name") if label.text}
        except (KeyError, ValueError) as error:
            faults.append(f"{path} is not a valid CVAT file ({error!r}). Export it again.")
        except UserError as error:
            faults.append(str(error))
    names |= {labelled.name for record in records for labelled in record.objects}
    return Annotations("CVAT XML", records, {name: number for number, name in enumerate(sorted(names), 1)})
