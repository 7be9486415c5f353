"""LabelMe JSON: one file of drawn shapes per image, as boxes or as a mask."""

import base64
import io
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from faintsight.core.errors import UserError
from faintsight.core.files import read_json
from faintsight.core.images import refuse_too_large

NO_OBJECT = ("_background_", "__ignore__")  # LabelMe's reserved labels
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError, OSError, Image.DecompressionBombError)
_FEWEST_POINTS = {"polygon": 3, "oriented_rectangle": 4, "rotation": 4, "rectangle": 2, "circle": 2, "mask": 2}
_FEWEST_POINTS |= {"line": 2, "linestrip": 2, "point": 1, "points": 1}


class Shape(NamedTuple):
    label: str
    kind: str
    points: list[tuple[float, float]]  # xy pixels
    group: Any  # Shapes of one label and group are parts of one object. None is no group.
    patch: Image.Image | None  # of the kind `mask`; it starts at the first point

    @property
    def has_area(self) -> bool:
        return not self.kind.startswith(("line", "point"))

    @property
    def box(self) -> tuple[float, float, float, float]:
        """xyxy."""
        x, y = self.points[0]
        if self.kind == "circle":
            radius = math.dist(*self.points[:2])
            return x - radius, y - radius, x + radius, y + radius
        xs, ys = zip(*self.points, strict=True)
        return min(xs), min(ys), max(xs), max(ys)


class Drawing(NamedTuple):
    image_name: str
    size: tuple[int, int] | None  # width and height; early versions state none
    shapes: list[Shape]


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and isinstance(content.get("shapes"), list)


def _shape(entry: dict[str, Any]) -> Shape:
    kind, points = entry.get("shape_type") or "polygon", [(float(x), float(y)) for x, y in entry["points"]]
    if kind not in _FEWEST_POINTS:
        raise ValueError(f"the shape_type {kind} is unknown")
    if len(points) < _FEWEST_POINTS[kind] or not np.isfinite(points).all():
        raise ValueError(f"a {kind} has the points {points}")
    if not (label := str(entry["label"] or "").strip()):
        raise ValueError("a shape has no label")
    patch = None
    if kind == "mask":
        with Image.open(io.BytesIO(base64.b64decode(entry["mask"])), formats=["PNG"]) as stored:
            patch = Image.fromarray(np.asarray(stored.convert("L")) > 0)
    return Shape(label, kind, points, entry.get("group_id"), patch)


def parse_drawing(content: Any, path: Path) -> Drawing:
    try:
        size = int(content.get("imageWidth") or 0), int(content.get("imageHeight") or 0)
        shapes = [_shape(entry) for entry in content["shapes"]]
    except _MALFORMED as error:
        raise UserError(f"{path} is not a valid LabelMe file ({error!r}). Save it again from LabelMe.") from error
    refuse_too_large(path, size[0] * size[1])
    return Drawing(str(content.get("imagePath") or ""), size if min(size) > 0 else None, shapes)


def read_drawing(path: Path) -> Drawing:
    return parse_drawing(read_json(path), path)


def paint(shapes: Iterable[Shape], size: tuple[int, int]) -> np.ndarray:
    """(H, W) bool. Outlines count, as in LabelMe's own export; points and lines are one pixel wide."""
    canvas = Image.new("1", size)
    pen = ImageDraw.Draw(canvas)
    for shape in shapes:
        ink = int(shape.label not in NO_OBJECT)
        if shape.patch:
            pen.bitmap((int(shape.box[0]), int(shape.box[1])), shape.patch, ink)
        elif shape.kind in ("rectangle", "circle"):
            (pen.ellipse if shape.kind == "circle" else pen.rectangle)(shape.box, ink, ink)
        elif shape.has_area:
            pen.polygon(shape.points, ink, ink)
        else:
            (pen.line if shape.kind.startswith("line") else pen.point)(shape.points, ink)
    return np.asarray(canvas.convert("L")) > 0
