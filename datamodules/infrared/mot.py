"""MOTChallenge: one text file for each sequence, whose rows start with `frame, id, left, top, width, height`."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from faintsight.core.errors import DataFaults, UserError
from faintsight.core.files import read_lines
from faintsight.datamodules.fog.pairing import ImageIndex
from faintsight.datamodules.fog.records import Annotations, BoxRecord, Labelled
from faintsight.datamodules.infrared.stacks import page_fields
from faintsight.datamodules.inventory import Inventory
from faintsight.datamodules.naming import comparable, is_label_folder, split_named, split_of_folders

_LAST_NUMBER = re.compile(r"(\d+)\D*$")
Objects = dict[int, list[Labelled]]  # by frame, counted from 1


def _rows(path: Path) -> list[str]:
    """The lines that hold anything, with commas between cells, however a spreadsheet has saved them."""
    lines = (line.replace('"', "") for line in read_lines(path))
    lines = (line.replace(",", ".").replace(";", ",") if ";" in line else line for line in lines)
    return [line for line in lines if line.strip(", ")]


def _row(line: str, names: Sequence[str]) -> tuple[int, Labelled]:
    values = [float(cell) for cell in (line.rstrip(", ").split(",") if "," in line else line.split())]
    frame, _, left, top, width, height, *rest = values
    if not (frame.is_integer() and frame >= 1 and math.isfinite(sum(values)) and min(width, height) >= 0):
        raise ValueError(line)
    number = int(rest[1]) if len(rest) in (2, 3) else 1  # Rows of ten end in world coordinates, and have no class.
    name = names[number - 1] if 0 < number <= len(names) else str(number)
    # Pixels count from 1. A side of 0 states a point, which lies at its pixel's centre as one of 1 does.
    box = (left - 1, top - 1, left - 1 + (width or 1), top - 1 + (height or 1))
    return int(frame), Labelled(name, box, ignored=rest[:1] == [0])


def _read_objects(path: Path, inventory: Inventory) -> Objects:
    names, objects = [], defaultdict(list)
    if (listed := path.with_name("labels.txt")) != path and listed.is_file():  # CVAT's names of the classes
        inventory.consulted.add(listed)
        names = read_lines(listed)
    for line in _rows(path):
        try:
            frame, labelled = _row(line, names)
        except ValueError as error:
            raise UserError(
                f"{path} has the line '{line[:80]}'. Write 'frame,id,left,top,width,height' as numbers, without a "
                "header, and count frames and pixels from 1."
            ) from error
        objects[frame].append(labelled)
    return objects


def _starts_as_mot(path: Path) -> bool | None:
    """None for an empty file. Boxes of YOLO's may have six numbers too, but no commas."""
    with suppress(ValueError, UserError):
        lines = _rows(path)
        return ("," in lines[0] and bool(_row(lines[0], ()))) if lines else None
    return False


def _labelled_sequences(
    inventory: Inventory, files: Collection[Path], folders: Collection[Path], faults: list[str]
) -> dict[Path, Path]:
    """The label file of each video, stack or folder of frames: `NAME/gt/gt.txt`, or `NAME.txt` in any folder."""
    named, within, pairs = defaultdict(list), defaultdict(list), dict[Path, Path]()
    for sequence in sorted({*files, *folders}):
        named[comparable(sequence.stem if sequence in files else sequence.name)].append(sequence)
        within[sequence].append(sequence)
        if sequence != inventory.root and (sequence in files or not is_label_folder(sequence.name)):
            within[sequence.parent].append(sequence)
    for home, found in within.items():
        named.setdefault(comparable(home.name), found)  # NAME/img1
    without_targets = {}  # Alone, an empty file named as a folder is more likely one image's, or a list.
    for path in inventory.having({".txt", ".csv"}):
        if is_standard := path.stem.lower() == "gt":
            found = within.get(path.parent.parent if path.parent.name.lower() == "gt" else path.parent, [])
        else:
            split, found = split_of_folders(inventory.folders(path)), named.get(comparable(path.stem), [])
            found = [own for own in found if not split or split_of_folders(inventory.folders(own)) in (None, split)]
            found = [own for own in found if own.parent == path.parent] or found
        is_mot = bool(found) and (is_standard or found[0] in files or _starts_as_mot(path))
        if is_mot is None and len(found) == 1 and not split_named(path.stem):
            without_targets[found[0]] = path
        if not is_mot:
            continue
        if len(found) > 1:
            faults.append(f"{path} could describe {found[0]} or {found[1]}. Rename or move one of them.")
        elif (other := pairs.setdefault(found[0], path)) != path:
            faults.append(f"{other} and {path} both describe {found[0]}. Keep one of them.")
    return pairs and without_targets | pairs


def _numbered(images: Sequence[Path], labelled: Collection[int]) -> dict[int, Path]:
    """A folder's images by frame: the numbers in their names, or their order where those are something else."""
    numbered: dict[int, Path] = {}
    for image in images:
        if not (number := _LAST_NUMBER.search(image.stem)):
            raise UserError(f"{image} lies among a sequence's frames, but has no number. Rename or move it.")
        if (other := numbered.setdefault(int(number[1]), image)) != image:
            raise UserError(f"{other} and {image} have the same frame number. Rename or move one of them.")
    ordered, first = sorted(numbered.items()), min(numbered)
    if first <= 1 or numbered.keys() >= set(labelled):
        return {number + (first == 0): image for number, image in ordered}
    return {frame: image for frame, (_, image) in enumerate(ordered, 1)}


def read_mot(
    inventory: Inventory, files: Collection[Path], lengths: Callable[[Sequence[Path]], list[int]], faults: list[str]
) -> Annotations | None:
    """A record for each frame of each labelled sequence; None if there is none. A frame without a row shows nothing.

    Args:
        files: the videos and stacks.
        lengths: gives the number of frames in each of some of those; 0 for one that cannot be read.
    """
    images, folders, own_faults = ImageIndex(inventory), defaultdict(list), list[str]()
    for image in (image for image in images.paths if image not in files):
        folders[image.parent].append(image)
    pairs = _labelled_sequences(inventory, files, folders, own_faults)
    used = [sequence for sequence in pairs if sequence in files]
    counts = dict(zip(used, lengths(used), strict=True))

    def records_of(sequence: Path, path: Path, objects: Objects) -> Iterator[BoxRecord]:
        if sequence in files:
            for page in range(counts[sequence] or 1):
                fields = page_fields(images.name(sequence), page)
                yield BoxRecord(image=sequence, annotation=path, objects=objects.pop(page + 1, []), **fields)
        else:
            group = f"{sequence.relative_to(inventory.root).as_posix()}/"
            for frame, image in _numbered(folders[sequence], objects).items():
                yield BoxRecord(images.name(image), image, path, objects.pop(frame, []), group=group, frame=frame)

    records: list[BoxRecord] = []
    for sequence, path in pairs.items():
        try:
            records += records_of(sequence, path, objects := _read_objects(path, inventory))
            if objects and counts.get(sequence) != 0:
                raise UserError(
                    f"{path} labels frame {min(objects)}, which {sequence} lacks. Restore it, or remove its rows."
                )
        except UserError as error:
            inventory.leave_out([path, sequence, *folders.get(sequence, ())], "have a fault")
            own_faults.append(str(error))
    faults += own_faults
    if own_faults and not records:
        raise DataFaults(faults)
    return Annotations("MOTChallenge", records, None) if records else None
