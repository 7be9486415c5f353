"""A few test images with their predictions, recorded so that a report can set methods side by side.

The images and their magnified windows depend on the test split's pixels and labels alone, so all methods get the same.
An example is plain JSON values:

- `id`, `name` and `size` (width, height) of the image, and `image`, a reduced copy as base64 JPEG;
- `window`, an xyxy square around a small object, and `zoom`, its pixels;
- `truth`, `found`, `false` and `missed`, as xyxy boxes in the image's own pixels;
- for masks, `zoom_truth` and `zoom_predicted`, as base64 PNG.
"""

import base64
import io
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
from PIL import Image
from pycocotools.mask import iou as box_overlaps

from faintsight.core.batches import Boxes, Detections
from faintsight.metrics.detection import FALSE, HIT, MATCH_IOU, judge, xywh
from faintsight.metrics.infrared import MATCH_DISTANCE, match
from faintsight.metrics.located import hits
from faintsight.models.infrared.blobs import mask_blobs
from faintsight.reporting.overlays import SHOWN_SCORE, stretched

COUNT = 4
MAX_BOXES = 200  # of each kind
IMAGE_SIDE, ZOOM_SIDE = 384, 128


def choose[Record](records: Sequence[Record], difficulty: Callable[[Record], float]) -> list[Record]:
    """Records at even steps through the order of `difficulty`. Where it is 0, there is nothing to show."""
    ranked = [own for own in records if difficulty(own)] or list(records)
    ranked.sort(key=lambda own: (difficulty(own), own.digest, getattr(own, "beta", 0)))  # type: ignore[attr-defined]
    places = {(2 * step + 1) * len(ranked) // (2 * COUNT) for step in range(COUNT)}
    return [ranked[place] for place in sorted(places)]


def _encoded(pixels: np.ndarray, side: int, kind: str) -> str:
    picture, stream = Image.fromarray(np.ascontiguousarray(pixels)), io.BytesIO()
    picture.thumbnail((side, side))
    picture.save(stream, kind, quality=80)
    return base64.b64encode(stream.getvalue()).decode()


def _window(boxes: np.ndarray, shape: tuple[int, ...], least: int) -> tuple[slice, slice]:
    """The rows and columns of a square around the smallest box."""
    height, width = shape[:2]
    centre = [width / 2, height / 2] * 2
    left, top, right, bottom = min(
        boxes.tolist(), key=lambda box: (box[2] - box[0]) * (box[3] - box[1]), default=centre
    )
    side = min(max(least, round(2 * max(right - left, bottom - top))), height, width)
    y = min(max(round((top + bottom - side) / 2), 0), height - side)
    x = min(max(round((left + right - side) / 2), 0), width - side)
    return slice(y, y + side), slice(x, x + side)


def _example(record: Any, picture: np.ndarray, window: tuple[slice, slice], **boxes: np.ndarray) -> dict[str, Any]:
    rows, columns = window
    return {
        "id": record.digest,
        "name": record.name,
        "size": picture.shape[1::-1],
        "image": _encoded(picture, IMAGE_SIDE, "JPEG"),
        "window": (columns.start, rows.start, columns.stop, rows.stop),
        **{kind: own[:MAX_BOXES].round(1).tolist() for kind, own in boxes.items()},
    }


def mask_example(record: Any, image: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    """For an (H, W) frame with boolean masks. Targets count as found by the rule of Pd."""
    targets, blobs = mask_blobs(truth), mask_blobs(predicted)
    matched, window = match(targets, blobs), _window(targets.boxes, image.shape, 24)
    distances = np.linalg.norm(targets.centroids[:, None] - blobs.centroids[matched], axis=2)
    boxes = {
        "truth": targets.boxes,
        "found": blobs.boxes[matched],
        "false": blobs.boxes[~matched],
        "missed": targets.boxes[~(distances < MATCH_DISTANCE).any(1)],
    }
    grey = cv2.cvtColor(stretched(image), cv2.COLOR_RGB2GRAY)
    zooms = {"zoom": stretched(image[window])[..., 0], "zoom_truth": truth[window], "zoom_predicted": predicted[window]}
    return _example(record, grey, window, **boxes) | {
        key: _encoded(own, ZOOM_SIDE, "PNG") for key, own in zooms.items()
    }


def judged_targets(truth: Boxes, predicted: np.ndarray) -> dict[str, np.ndarray]:
    """The `truth`, `found`, `false` and `missed` xyxy boxes of an (H, W) bool mask, against boxes or points."""
    blobs, real = mask_blobs(predicted), ~truth.ignored
    near = hits(truth.boxes, blobs.centroids)
    return {
        "truth": truth.boxes[real],
        "found": blobs.boxes[near[real].any(0)],
        "false": blobs.boxes[~near.any(0)],
        "missed": truth.boxes[real & ~near.any(1)],
    }


def located_example(record: Any, image: np.ndarray, truth: Boxes, predicted: np.ndarray) -> dict[str, Any]:
    """For an infrared frame that is labelled with boxes or points, and its predicted (H, W) bool mask."""
    boxes = judged_targets(truth, predicted)
    window = _window(boxes["truth"], image.shape, 24)
    zoom = _encoded(stretched(image[window])[..., 0], ZOOM_SIDE, "PNG")
    return _example(record, stretched(image)[..., 0], window, **boxes) | {"zoom": zoom}


def box_example(record: Any, image: np.ndarray, truth: Boxes, predicted: Detections) -> dict[str, Any]:
    """For an (H, W, 3) uint8 image, with the detections that score at least SHOWN_SCORE, judged as in mAP50."""
    sure = Detections(*(part[predicted.scores >= SHOWN_SCORE] for part in predicted))
    verdicts, objects, labels = judge(sure, truth), truth.boxes[~truth.ignored], truth.labels[~truth.ignored]
    hits, missed = verdicts == HIT, np.ones(len(objects), bool)
    if hits.any():
        overlaps = box_overlaps(xywh(sure.boxes[hits]), xywh(objects), np.zeros(len(objects), np.uint8))
        overlaps = overlaps * (sure.labels[hits, None] == labels)
        missed[overlaps.argmax(1)[overlaps.max(1) >= MATCH_IOU]] = False
    window = _window(objects, image.shape, max(image.shape) // 6)
    boxes = {"found": sure.boxes[hits], "false": sure.boxes[verdicts == FALSE], "missed": objects[missed]}
    zoom = _encoded(image[window], ZOOM_SIDE, "JPEG")
    return _example(record, image, window, truth=objects, **boxes) | {"zoom": zoom}
