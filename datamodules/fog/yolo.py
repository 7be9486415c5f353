"""YOLO: one text file per image, with a class number and a relative centre and size on each line."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from faintsight.core.errors import UserError
from faintsight.core.files import MAX_LABEL_BYTES, read_lines
from faintsight.datamodules.descriptions import find_descriptions
from faintsight.datamodules.fog.pairing import NO_IMAGE, ImageIndex
from faintsight.datamodules.fog.records import Annotations, BoxRecord, Labelled, enclosing, merged_ids
from faintsight.datamodules.inventory import Inventory
from faintsight.datamodules.stated import holds_boxes

LARGEST_RELATIVE = 2.0  # Anything above is in pixels, not a box that merely leaves the frame.
_NAME_FILES = ("classes.txt", "predefined_classes.txt", "_classes.txt", "_darknet.labels")


class ClassList(NamedTuple):
    path: Path
    names: dict[int, str]
    keypoint_values: int = 0  # on each line, after the box


def _class_lists(inventory: Inventory) -> Iterator[tuple[Path, int, ClassList]]:
    """Each list with the folder that it speaks for, and its rank there."""
    for description in find_descriptions(inventory):
        names: Any = description.values.get("names")
        path = description.path
        if isinstance(names, str):  # Darknet's names a file, perhaps one of several in its folder.
            if not (located := description.locate(names, inventory.root)):
                continue
            names, path = read_lines(located), located
        if names := dict(enumerate(names)) if isinstance(names, list) else names:
            try:
                keypoint_values = math.prod(map(int, description.values.get("kpt_shape") or [0]))
                numbered = {int(number): str(name) for number, name in names.items()}
                if any(name is None or isinstance(name, list | dict) for name in names.values()):
                    raise ValueError(names)
            except (AttributeError, TypeError, ValueError) as error:
                raise UserError(f"{description.path} has no valid names. Write them as names: [car, bus].") from error
            yield path.parent, 0, ClassList(path, numbered, keypoint_values)
    for path in inventory.having({".names", ".labels", ".txt"}):
        if path.suffix.lower() == ".names" or path.name.lower() in _NAME_FILES:
            inventory.consulted.add(path)
            yield (
                path.parent,
                1 + path.name.startswith("predefined"),
                ClassList(path, dict(enumerate(read_lines(path)))),
            )


class _NearestLists:
    def __init__(self, inventory: Inventory) -> None:
        self._below: dict[Path, list[tuple[tuple[int, int], ClassList]]] = defaultdict(list)
        self.used: dict[Path, ClassList | None] = {}
        for folder, rank, found in _class_lists(inventory):
            for distance, above in enumerate([folder, *folder.parents]):
                self._below[above].append(((distance, rank), found))

    def of(self, folder: Path) -> ClassList | None:
        """The list in this folder or, failing that, the least deep below the nearest folder that has any."""
        if folder not in self.used:
            ranked = next((self._below[above] for above in (folder, *folder.parents) if above in self._below), [])
            nearest = min((rank for rank, _ in ranked), default=None)
            lists = [found for rank, found in ranked if rank == nearest]
            for other in (other for other in lists if other.names != lists[0].names):
                raise UserError(
                    f"{lists[0].path} and {other.path} name the classes of {folder} differently. "
                    "Put the right list there as classes.txt."
                )
            self.used[folder] = lists[0] if lists else None
        return self.used[folder]


def _are_keypoints(values: list[float]) -> bool:
    """Whether these are triples of x, y and visibility, and not the rest of a polygon that touches the border."""
    flags = values[2::3]
    sure = 2 in flags or len(flags) != 2 or not any(values)
    return len(values) % 3 == 0 and set(flags) <= {0, 1, 2} and sure


def _box(values: list[float], keypoint_values: int) -> tuple[float, ...]:
    """Relative xyxy of a box or a polygon. Keypoints, a confidence and a track number may follow."""
    x, y, width, height, *rest = values
    if keypoint_values and len(rest) >= keypoint_values:
        rest = rest[keypoint_values:]
    elif _are_keypoints(rest):
        rest = []
    is_track = bool(rest) and rest[-1].is_integer() and rest[-1] > 1
    if len(rest) - is_track > 1:
        places = values[: len(values) - is_track]
        places = places[: len(places) // 2 * 2]
        box = enclosing(places)
    elif all(0 <= confidence <= 1 for confidence in rest[: len(rest) - is_track]):
        places, box = values[:4], (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    else:
        raise ValueError(values)
    if not all(abs(value) <= LARGEST_RELATIVE for value in places):
        raise ValueError(values)
    return box


def _labelled(line: str, path: Path, classes: ClassList | None) -> Labelled:
    try:
        number, *values = map(float, line.split())
        box = _box(values, classes.keypoint_values if classes else 0)
        if not number.is_integer() or number < 0:
            raise ValueError(line)
    except ValueError as error:
        raise UserError(
            f"{path} has the line '{line[:80]}'. Write 'class x y width height', the last four from 0 to 1."
        ) from error
    if classes and int(number) not in classes.names:
        raise UserError(
            f"{path} uses the unknown class {int(number)}. Add it to the {len(classes.names)} names in {classes.path}."
        )
    return Labelled(classes.names[int(number)] if classes else str(int(number)), box)


def read_yolo(files: list[Path], images: ImageIndex, faults: list[str]) -> Annotations:
    lists, records, spare = _NearestLists(images.inventory), [], []
    for path in files:
        try:
            if image := images.find(path.name, path):
                objects = [_labelled(line, path, lists.of(path.parent)) for line in read_lines(path, MAX_LABEL_BYTES)]
                records.append(BoxRecord(images.name(image), image, path, objects, relative=True))
            elif holds_boxes(path):
                spare.append(path)
        except UserError as error:
            faults.append(str(error))
    numberings = [own.names for own in {own.path: own for own in lists.used.values() if own}.values()]
    numberings = numberings or [{int(own.name): own.name for record in records for own in record.objects}]
    return Annotations("YOLO", records, merged_ids(numberings), [(spare, NO_IMAGE)])
