"""The files that `command=predict` writes for each task."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from faintsight.core.batches import Detections
from faintsight.core.files import atomic, csv_rows
from faintsight.core.images import write_image
from faintsight.models.card import Card
from faintsight.reporting import overlays

# Takes an image's name, its frame number if it is a video's, and its prediction.
Recorder = Callable[[str, int | None, Any], None]


class PredictionFiles(ABC):
    found: ClassVar[str]

    def __init__(self, folder: Path, card: Card) -> None:
        self.folder, self.card = folder, card
        self.count = 0

    @abstractmethod
    def overlay(self, image: np.ndarray, prediction: Any) -> np.ndarray: ...

    @abstractmethod
    def tables(self) -> Any:
        """A context that gives a Recorder. The tables appear when it ends well."""

    def write_pictures(self, name: str, image: np.ndarray, prediction: Any, overlay: bool) -> None:
        if overlay:
            write_image(self.folder / "overlays" / f"{name}.jpg", self.overlay(image, prediction))


class InfraredFiles(PredictionFiles):
    found = "targets"

    def overlay(self, image: np.ndarray, prediction: Any) -> np.ndarray:
        return overlays.draw_targets(image, [target.box for target in prediction.targets])

    def write_pictures(self, name: str, image: np.ndarray, prediction: Any, overlay: bool) -> None:
        write_image(self.folder / "masks" / f"{name}.png", prediction.mask * np.uint8(255))
        super().write_pictures(name, image, prediction, overlay)

    @contextmanager
    def tables(self) -> Iterator[Recorder]:
        header = ("image", "frame", "x", "y", "area", "score", "left", "top", "right", "bottom")
        with csv_rows(self.folder / "targets.csv", header) as append:

            def record(name: str, frame: int | None, prediction: Any) -> None:
                self.count += len(prediction.targets)
                for x, y, area, score, box in prediction.targets:
                    append((name, frame, round(x, 2), round(y, 2), area, round(score, 4), *box))

            yield record


def coco_results(found: Detections, class_ids: Sequence[int], **image: Any) -> list[dict[str, Any]]:
    return [
        {
            **image,
            "category_id": class_ids[label],
            "bbox": [x, y, round(right - x, 2), round(bottom - y, 2)],
            "score": score,
        }
        for (x, y, right, bottom), score, label in zip(*(part.tolist() for part in found), strict=True)
    ]


class FogFiles(PredictionFiles):
    found = f"boxes with a score of at least {overlays.SHOWN_SCORE}"

    def overlay(self, image: np.ndarray, prediction: Detections) -> np.ndarray:
        return overlays.draw_detections(image, prediction, self.card.classes)

    @contextmanager
    def tables(self) -> Iterator[Recorder]:
        names = dict(zip(self.card.class_ids, self.card.classes, strict=True))
        with (
            atomic(self.folder / "detections.json") as partial,
            partial.open("w", encoding="utf-8") as stream,
            csv_rows(
                self.folder / "detections.csv", ("image", "frame", "class", "score", "x", "y", "width", "height")
            ) as append,
        ):
            separator = ""

            def record(name: str, frame: int | None, prediction: Detections) -> None:
                nonlocal separator
                stem = Path(name).stem
                image = (
                    {"image_id": int(stem) if stem.isdecimal() else stem}
                    if frame is None
                    else {"image_id": frame, "frame": frame}
                )
                results = coco_results(prediction, self.card.class_ids, **image, file_name=name)
                for result in results:
                    result["category"] = names[result["category_id"]]
                    if result["score"] >= overlays.SHOWN_SCORE:
                        self.count += 1
                        append((name, frame, result["category"], result["score"], *result["bbox"]))
                if results:
                    stream.write(separator + json.dumps(results)[1:-1])
                    separator = ",\n"

            stream.write("[")
            yield record
            stream.write("]\n")


FILES: dict[str, type[PredictionFiles]] = {"infrared": InfraredFiles, "fog": FogFiles}
