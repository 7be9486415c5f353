"""Pascal VOC: one XML file per image, in any folder."""

from pathlib import Path
from xml.etree.ElementTree import Element

from faintsight.core.errors import UserError
from faintsight.datamodules.fog.markup import read_xml
from faintsight.datamodules.fog.pairing import ImageIndex, Parsed, read_each
from faintsight.datamodules.fog.records import Annotations, Labelled, turned


def _labelled(element: Element) -> Labelled:
    name = (element.findtext("name") or "").strip()
    box = tuple(float(element.findtext(f"bndbox/{edge}") or "") for edge in ("xmin", "ymin", "xmax", "ymax"))
    if not name:
        raise ValueError("an object has no name")
    degrees = float(element.findtext("attributes/attribute[name='rotation']/value") or 0)  # CVAT's
    difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "true")
    return Labelled(name, turned(box, degrees), difficult)


def _parse(path: Path) -> Parsed | None:
    if (root := read_xml(path, "annotation")) is None:
        return None
    try:
        objects = [_labelled(element) for element in root.findall("object")]
        size = tuple(int(float(root.findtext(f"size/{side}") or 0)) for side in ("width", "height"))
    except (ValueError, OverflowError) as error:
        raise UserError(
            f"{path} is not valid Pascal VOC ({error}). Each object needs a name and a bndbox of four numbers."
        ) from error
    return (root.findtext("filename") or "").strip(), objects, size if all(size) else None


def read_voc(files: list[Path], images: ImageIndex, faults: list[str]) -> Annotations:
    return read_each("Pascal VOC", _parse, files, images, faults)
