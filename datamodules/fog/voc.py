"""Pascal VOC: one XML file per image, in any folder."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from faintsight.core.errors import UserError
from faintsight.core.files import MAX_LABEL_BYTES, read_annotation
from faintsight.datamodules.fog.pairing import ImageIndex
from faintsight.datamodules.fog.records import Annotations, BoxRecord, Labelled


def _labelled(element: Element) -> Labelled:
    name = (element.findtext("name") or "").strip()
    box = tuple(float(element.findtext(f"bndbox/{edge}") or "") for edge in ("xmin", "ymin", "xmax", "ymax"))
    if not name:
        raise ValueError("an object has no name")
    return Labelled(name, box, ignored=(element.findtext("difficult") or "").strip().lower() in ("1", "true"))


def _record(path: Path, images: ImageIndex) -> BoxRecord | None:
    try:
        root = fromstring(read_annotation(path, MAX_LABEL_BYTES))
        if root.tag != "annotation":
            return None
        objects = [_labelled(element) for element in root.findall("object")]
        size = tuple(int(float(root.findtext(f"size/{side}") or 0)) for side in ("width", "height"))
    except DefusedXmlException as error:
        raise UserError(f"{path} declares XML entities, which are not read. Export it as plain XML.") from error
    except (ParseError, ValueError, OverflowError) as error:
        raise UserError(
            f"{path} is not valid Pascal VOC ({error}). Each object needs a name and a bndbox of four numbers."
        ) from error
    # The stated file name is often stale, so the XML file's own name comes first.
    image = images.find(path.name, path) or images.find((root.findtext("filename") or "").strip(), path)
    if image is None:
        raise UserError(f"{path} describes an image that {images.root} lacks. Add the image, or remove this file.")
    return BoxRecord(images.name(image), image, path, objects, size if all(size) else None)


def read_voc(files: list[Path], images: ImageIndex, faults: list[str]) -> Annotations:
    records = []
    for path in files:
        try:
            records.append(_record(path, images))
        except UserError as error:
            faults.append(str(error))
    return Annotations("Pascal VOC", [record for record in records if record], None)
