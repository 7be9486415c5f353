"""LabelMe's shapes as the boxes that enclose them."""

from collections import defaultdict
from pathlib import Path

from faintsight.core.errors import UserError
from faintsight.core.files import read_json
from faintsight.datamodules.fog.pairing import ImageIndex, Parsed, read_each
from faintsight.datamodules.fog.records import NOWHERE, Annotations, Labelled, enclosing
from faintsight.datamodules.labelme import NO_OBJECT, is_labelme, parse_drawing


def _parse(path: Path) -> Parsed | None:
    try:
        content = read_json(path)
    except UserError:
        if path.is_file() and path.stat().st_size and b'"shapes"' not in path.read_bytes():
            return None
        raise
    if not is_labelme(content):
        return None
    drawing, corners = parse_drawing(content, path), defaultdict[tuple[str, object], list[float]](list)
    for number, shape in enumerate(drawing.shapes):
        if shape.label in NO_OBJECT:
            continue
        if shape.has_area:  # Parts of one object share a group.
            corners[shape.label, number if shape.group is None else ("group", shape.group)] += shape.box
        else:
            for place, point in enumerate(shape.points if shape.kind.startswith("point") else [NOWHERE]):
                corners[shape.label, (number, place)] += point
    return drawing.image_name, [Labelled(label, enclosing(own)) for (label, _), own in corners.items()], drawing.size


def read_labelme(files: list[Path], images: ImageIndex, faults: list[str]) -> Annotations:
    return read_each("LabelMe JSON", _parse, files, images, faults)
