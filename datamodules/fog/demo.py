"""Generated street scenes with cars, people and signs that shrink towards the horizon."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from faintsight.core.files import write_json
from faintsight.core.images import write_image
from faintsight.datamodules.fog.folder import FogSource
from faintsight.datamodules.fog.scattering import HORIZON
from faintsight.datamodules.provision import provide

COUNTS = {"train": 192, "val": 24, "test": 48}
HEIGHT, WIDTH = 192, 320
ASPECTS = {"car": 1.7, "person": 0.45, "sign": 0.6}  # width over height


def _colour(rng: np.random.Generator, low: int = 0, high: int = 256) -> list[int]:
    return list(rng.integers(low, high, 3).tolist())


def _draw(canvas: np.ndarray, name: str, x: int, y: int, width: int, height: int, colour: list[int]) -> None:
    def at(across: float, down: float) -> tuple[int, int]:
        return round(x + across * (width - 1)), round(y + down * (height - 1))

    dark = (25, 25, 30)
    if name == "car":
        cv2.rectangle(canvas, at(0, 0.4), at(1, 0.8), colour, -1)
        cv2.rectangle(canvas, at(0.2, 0), at(0.8, 0.4), colour, -1)
        cv2.rectangle(canvas, at(0.28, 0.1), at(0.72, 0.36), (170, 205, 225), -1)
        for across in (0.22, 0.78):
            cv2.circle(canvas, at(across, 0.82), round(0.17 * height), dark, -1)
    elif name == "person":
        cv2.circle(canvas, at(0.5, 0.12), round(0.11 * height), (215, 170, 140), -1)
        cv2.rectangle(canvas, at(0, 0.25), at(1, 0.6), colour, -1)
        for across in (0.15, 0.6):
            cv2.rectangle(canvas, at(across, 0.6), at(across + 0.25, 1), dark, -1)
    else:
        cv2.rectangle(canvas, at(0.45, 0.5), at(0.55, 1), dark, -1)
        for share, paint in ((0.5, (210, 30, 30)), (0.3, (245, 245, 245))):
            cv2.circle(canvas, at(0.5, 0.3), round(share * (width - 1)), paint, -1)


def street_scene(rng: np.random.Generator) -> tuple[np.ndarray, list[tuple[str, list[int]]]]:
    """An RGB image and its objects' names and xywh boxes."""
    horizon = round(HEIGHT * HORIZON)
    canvas = np.empty((HEIGHT, WIDTH, 3), np.uint8)
    canvas[:horizon], canvas[horizon:] = (
        np.add((120, 160, 205), _colour(rng, 0, 30)),
        np.add((60, 95, 55), _colour(rng, 0, 30)),
    )
    for left in rng.integers(-20, WIDTH, 9).tolist():
        cv2.rectangle(
            canvas, (left, int(rng.integers(20, horizon - 8))), (left + 36, horizon), _colour(rng, 90, 160), -1
        )
    road = np.array(
        [(WIDTH * 0.42, horizon), (WIDTH * 0.58, horizon), (WIDTH * 1.2, HEIGHT), (-WIDTH * 0.2, HEIGHT)], np.int32
    )
    cv2.fillPoly(canvas, [road], _colour(rng, 85, 100))
    objects, taken = [], np.zeros((HEIGHT, WIDTH), bool)
    for bottom in np.sort(rng.integers(horizon + 10, HEIGHT - 2, 7)).tolist():
        name = list(ASPECTS)[rng.integers(len(ASPECTS))]
        height = round((16 + 0.45 * (bottom - horizon)) * (0.7 if name == "car" else 1.1))
        width = round(height * ASPECTS[name])
        x, y = int(rng.integers(WIDTH - width)), bottom - height
        if not taken[y:bottom, x : x + width].any():
            taken[y:bottom, x : x + width] = True
            _draw(canvas, name, x, y, width, height, _colour(rng))
            objects.append((name, [x, y, width, height]))
    return (canvas + rng.normal(0, 3, canvas.shape)).clip(0, 255).astype(np.uint8), objects


def write_scenes(root: Path, counts: dict[str, int] = COUNTS) -> None:
    ids = {name: number for number, name in enumerate(ASPECTS, 1)}
    for number, (split, count) in enumerate(counts.items()):
        images = []
        boxes: list[dict[str, Any]] = []
        for index in range(1, count + 1):
            image, objects = street_scene(np.random.default_rng([number, index]))
            write_image(root / split / f"{split}_{index:03}.png", image)
            images.append({"id": index, "file_name": f"{split}_{index:03}.png", "width": WIDTH, "height": HEIGHT})
            for name, box in objects:
                boxes.append(
                    {
                        "id": len(boxes) + 1,
                        "image_id": index,
                        "category_id": ids[name],
                        "bbox": box,
                        "area": box[2] * box[3],
                        "iscrowd": 0,
                    }
                )
        categories = [{"id": number, "name": name} for name, number in ids.items()]
        write_json(
            root / f"{split}.json", {"info": {}, "images": images, "annotations": boxes, "categories": categories}, None
        )


class FogDemo(FogSource):
    def obtain(self) -> None:
        provide(self.settings.root, write_scenes)
