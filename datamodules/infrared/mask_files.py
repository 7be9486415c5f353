"""Reading the true masks of a dataset, from images, stacks or LabelMe files. Training and `score` both use this."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from faintsight.core.errors import UserError
from faintsight.core.images import is_stack
from faintsight.datamodules.infrared.masks import MaskSettings, Survey, decide, survey
from faintsight.datamodules.infrared.stacks import count_pages, is_video, read_page
from faintsight.datamodules.labelme import paint, read_drawing
from faintsight.datamodules.manifest import Manifest
from faintsight.datamodules.source import ClassSettings


class TruthSettings(MaskSettings, ClassSettings):
    """The `data` keys that say what is a target."""


def is_drawing(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def are_boxes_or_points(paths: Sequence[Path], manifest: Manifest) -> bool:
    """Whether these are LabelMe files whose shapes are all rectangles or points, and so outline nothing."""
    if not all(map(is_drawing, paths)):
        return False
    found = manifest.read(
        "kinds of shapes", [(path,) for path in paths], lambda path: [own.kind for own in read_drawing(path).shapes]
    )
    kinds = {kind for own in found if not isinstance(own, UserError) for kind in own}
    return bool(kinds) and kinds <= {"rectangle", "point", "points"}


def pages_of(path: Path) -> list[int | None]:
    """The pages of a stack or video; None alone for any other file."""
    return [*range(count_pages(path))] if is_video(path) or is_stack(path) else [None]


def survey_files(paths: Iterable[Path], manifest: Manifest) -> dict[Path, list[Survey]]:
    """Of each page of each readable file. The others are named when they are used."""
    paths = list(paths)
    found = manifest.read(
        "values of masks",
        [(path,) for path in paths],
        lambda path: [survey(read_page(path, page)) for page in pages_of(path)],
    )
    readable = ((path, own) for path, own in zip(paths, found, strict=True) if not isinstance(own, UserError))
    return {path: [Survey(*page) for page in pages] for path, pages in readable}


class MaskFiles:
    """All masks of one dataset, with one reading.

    Attributes:
        labels: those of LabelMe's shapes.
    """

    def __init__(self, paths: Iterable[Path], settings: TruthSettings, manifest: Manifest) -> None:
        paths, self.settings = list(dict.fromkeys(paths)), settings
        self.surveys = survey_files((path for path in paths if not is_drawing(path)), manifest)
        self.reading = decide(self.surveys, settings)
        labels = manifest.read(
            "labels of shapes",
            [(path,) for path in paths if is_drawing(path)],
            lambda path: [shape.label for shape in read_drawing(path).shapes],
        )
        self.labels = {label for own in labels if not isinstance(own, UserError) for label in own}

    def read(self, path: Path, page: int | None = None, shape: tuple[int, ...] = ()) -> np.ndarray:
        """(H, W) bool at the file's own size. `shape` is for a LabelMe file that states none."""
        if not is_drawing(path):
            return self.reading.truth(read_page(path, page), path)
        drawing = read_drawing(path)
        shapes = (own for own in drawing.shapes if self.settings.renamed(own.label) is not None)
        return paint(shapes, drawing.size or (shape[1], shape[0]))
