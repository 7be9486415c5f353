"""YOLO: one text file per image, with a class number and a relative centre and size on each line."""

from pathlib import Path

from faintsight.core.errors import UserError
from faintsight.core.files import MAX_LABEL_BYTES, list_files, read_lines, read_yaml
from faintsight.datamodules.fog.pairing import ImageIndex
from faintsight.datamodules.fog.records import Annotations, BoxRecord, Labelled

LARGEST_RELATIVE = 2.0  # Anything above is in pixels, not a box that merely leaves the frame.


def _class_names(root: Path) -> dict[int, str] | None:
    for path in sorted(list_files(root, {".yaml", ".yml", ".names", ".txt"}), key=lambda path: path.suffix == ".txt"):
        if path.suffix.lower() == ".names" or path.name.lower() == "classes.txt":
            return dict(enumerate(read_lines(path)))
        if path.suffix.lower() != ".txt" and isinstance(description := read_yaml(path), dict):
            names = description.get("names")
            names = dict(enumerate(names)) if isinstance(names, list) else names
            if isinstance(names, dict) and all(
                str(number).isdecimal() and not isinstance(name, list | dict) for number, name in names.items()
            ):
                return {int(number): str(name) for number, name in names.items()}
    return None


def _labelled(line: str, path: Path, names: dict[int, str] | None) -> Labelled:
    try:
        number, *values = map(float, line.split())
        if len(values) >= 6 and len(values) % 2 == 0:  # a polygon
            box = (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
        else:
            x, y, width, height = values
            box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        if not number.is_integer() or number < 0 or max(values) > LARGEST_RELATIVE:
            raise ValueError(line)
    except ValueError as error:
        raise UserError(
            f"{path} has the line '{line[:80]}'. Write 'class x y width height', the last four from 0 to 1."
        ) from error
    if names is not None and int(number) not in names:
        raise UserError(
            f"{path} uses the unknown class {int(number)}. Add it to the dataset's {len(names)} class names."
        )
    return Labelled(names[int(number)] if names else str(int(number)), box)


def read_yolo(files: list[Path], images: ImageIndex, faults: list[str]) -> Annotations:
    names, records = _class_names(images.root), []
    for path in files:
        try:
            if image := images.find(path.name, path):
                objects = [_labelled(line, path, names) for line in read_lines(path, MAX_LABEL_BYTES)]
                records.append(BoxRecord(images.name(image), image, path, objects, relative=True))
        except UserError as error:
            faults.append(str(error))
    if names is None:
        names = {int(labelled.name): labelled.name for record in records for labelled in record.objects}
    return Annotations("YOLO", records, {name: number for number, name in names.items()})
