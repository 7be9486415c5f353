"""Tiny box datasets, as dicts from a relative path to its text or bytes; None stands for a picture."""

import json
import zlib
from pathlib import PurePosixPath

import numpy as np

from tests.samples import save

BOX, CORNERS = [40, 30, 20, 20], [40, 30, 60, 50]  # one box in a 100x80 picture, as xywh and xyxy
LINE = "0 0.5 0.5 0.2 0.25"  # the same for YOLO


def write(root, files):
    for name, content in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            save(path, np.random.default_rng(zlib.crc32(name.encode())).integers(0, 255, (80, 100, 3), np.uint8))
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def yolo(pattern, stems, line=LINE):
    paths = [pattern.format(stem) for stem in stems]
    return {f"{path}.jpg": None for path in paths} | {f"{path.replace('images', 'labels')}.txt": line for path in paths}


def coco(path, file_names, folder=None, boxes=(BOX,), categories=({"id": 1, "name": "car"},), **extra):
    """An annotation file, with its pictures beside it or in `folder`. The boxes are of the class with id 1."""
    content = {
        "images": [{"id": n, "file_name": name, "width": 100, "height": 80} for n, name in enumerate(file_names)],
        "annotations": [
            {"image_id": n, "category_id": 1, "bbox": box, **extra} for n in range(len(file_names)) for box in boxes
        ],
        "categories": categories,
    }
    home = PurePosixPath(folder or PurePosixPath(path).parent)
    return {path: json.dumps(content)} | {str(home / name): None for name in file_names}


def labelme(shapes, size=(100, 80)):
    """From (label, kind, points) and, optionally, a dict of more keys."""
    entries = [{"label": own[0], "shape_type": own[1], "points": own[2], **dict(*own[3:])} for own in shapes]
    return json.dumps({"shapes": entries, "imagePath": "..\\stale.jpg", "imageWidth": size[0], "imageHeight": size[1]})


def counts(source):
    return [len(records) for records in source.splits.values()]


def objects(source, split="test"):
    """Each box of a split, with its class's name."""
    return [
        (source.classes[label], box)
        for record in source.splits[split]
        for label, box in zip(record.truth.labels, record.truth.boxes.tolist(), strict=True)
    ]
