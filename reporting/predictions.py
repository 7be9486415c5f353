"""What `command=predict` writes for each task: the text of its tables, and its pictures."""

import csv
import io
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from faintsight.core.batches import Detections
from faintsight.core.files import _inert as inert
from faintsight.core.images import write_image
from faintsight.models.card import Card
from faintsight.models.sequences import Sighting
from faintsight.reporting import overlays


class Layout(NamedTuple):
    """The text before a table's entries, between them and after them."""

    head: str
    separator: str = ""
    tail: str = ""


class Origin(NamedTuple):
    """Where a prediction's pixels came from."""

    name: str
    frame: int | None = None  # in its sequence
    time: float | None = None
    is_file: bool = True  # whether `name` is this one image's


def _ids(tracks: Sequence[Sighting]) -> dict[int, int]:
    return {track.row: track.id for track in tracks}


def _csv(rows: Iterable[Sequence[Any]]) -> str:
    csv.writer(text := io.StringIO()).writerows(map(inert, row) for row in rows)
    return text.getvalue()


class PredictionFiles(ABC):
    """Turns one model's predictions into text and pictures.

    Args:
        min_score: of the boxes in the CSV file and the overlays.
    """

    tables: ClassVar[dict[str, Layout]]  # by file name
    found: str  # what is counted

    def __init__(self, card: Card, min_score: float | None = None) -> None:
        self.card, self.min_score = card, overlays.SHOWN_SCORE if min_score is None else min_score

    @abstractmethod
    def _drawn(self, image: np.ndarray, prediction: Any) -> np.ndarray: ...

    def overlay(self, image: np.ndarray, prediction: Any, tracks: Sequence[Sighting] = ()) -> np.ndarray:
        return overlays.draw_trails(self._drawn(image, prediction), {track.id: track.trail for track in tracks})

    @abstractmethod
    def entries(self, origin: Origin, prediction: Any, tracks: Sequence[Sighting] = ()) -> tuple[int, list[str]]:
        """How many objects an image or a sequence's frame has, and its text in each of `tables`."""

    def write_pictures(
        self,
        folder: Path,
        stem: str,
        image: np.ndarray,
        prediction: Any,
        overlay: bool,
        tracks: Sequence[Sighting] = (),
    ) -> None:
        if overlay:
            write_image(folder / "overlays" / f"{stem}.jpg", self.overlay(image, prediction, tracks))


class InfraredFiles(PredictionFiles):
    tables = {"targets.csv": Layout("image,frame,x,y,area,score,left,top,right,bottom,track,time\r\n")}
    found = "targets"

    def _drawn(self, image: np.ndarray, prediction: Any) -> np.ndarray:
        return overlays.draw_targets(image, [target.box for target in prediction.targets])

    def entries(self, origin: Origin, prediction: Any, tracks: Sequence[Sighting] = ()) -> tuple[int, list[str]]:
        (name, frame, time, _), ids = origin, _ids(tracks)
        rows = [
            (name, frame, round(x, 2), round(y, 2), area, round(score, 4), *box, ids.get(index), time)
            for index, (x, y, area, score, box) in enumerate(prediction.targets)
        ]
        return len(rows), [_csv(rows)]

    def write_pictures(
        self,
        folder: Path,
        stem: str,
        image: np.ndarray,
        prediction: Any,
        overlay: bool,
        tracks: Sequence[Sighting] = (),
    ) -> None:
        write_image(folder / "masks" / f"{stem}.png", prediction.mask * np.uint8(255))
        super().write_pictures(folder, stem, image, prediction, overlay, tracks)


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
    tables = {
        "detections.csv": Layout("image,frame,class,score,x,y,width,height,track,time\r\n"),
        "detections.json": Layout("[", ",\n", "]\n"),
    }

    def __init__(self, card: Card, min_score: float | None = None) -> None:
        super().__init__(card, min_score)
        self.found = f"boxes with a score of at least {self.min_score}"
        self.class_names = dict(zip(card.class_ids, card.classes, strict=True))

    def _drawn(self, image: np.ndarray, prediction: Detections) -> np.ndarray:
        return overlays.draw_detections(image, prediction, self.card.classes, self.min_score)

    def entries(self, origin: Origin, prediction: Detections, tracks: Sequence[Sighting] = ()) -> tuple[int, list[str]]:
        (name, frame, time, is_file), ids, stem = origin, _ids(tracks), Path(origin.name).stem
        image = {"image_id": (int(stem) if stem.isdecimal() else stem) if is_file else frame}
        image |= {} if frame is None else {"frame": frame}
        results, rows = coco_results(prediction, self.card.class_ids, **image, file_name=name), []
        for index, result in enumerate(results):
            result["category"] = self.class_names[result["category_id"]]
            if index in ids:
                result["track"] = ids[index]
            if result["score"] >= self.min_score:
                rows.append((name, frame, result["category"], result["score"], *result["bbox"], ids.get(index), time))
        return len(rows), [_csv(rows), json.dumps(results)[1:-1]]


FILES: dict[str, type[PredictionFiles]] = {"infrared": InfraredFiles, "fog": FogFiles}
