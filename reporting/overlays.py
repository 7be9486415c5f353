"""Predictions drawn on images. All pictures are (H, W, 3) uint8 RGB."""

import colorsys
from collections.abc import Iterable, Mapping, Sequence

import cv2
import numpy as np

from faintsight.core.batches import Boxes, Detections
from faintsight.core.images import scene_range, to_8_bits, to_grey, to_rgb
from faintsight.models.infrared.blobs import mask_blobs
from faintsight.models.sequences import TRACKED_SCORE
from faintsight.reporting.document import Picture

GREEN, RED, BLUE, GREY = (40, 220, 90), (255, 60, 50), (60, 150, 255), (190, 190, 190)
SHOWN_SCORE = TRACKED_SCORE
MAGNIFIED = 3
PANEL = 240


def stretched(image: np.ndarray) -> np.ndarray:
    """An infrared frame with its own range of values spread over black to white."""
    grey = to_grey(image)
    if grey.dtype == np.uint8:
        grey = cv2.normalize(grey, None, 0, 255, cv2.NORM_MINMAX)  # type: ignore[call-overload]
    else:
        grey = to_8_bits(grey, *scene_range(grey))
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)


def _frame(canvas: np.ndarray, box: Sequence[float], colour: tuple[int, ...], margin: int = 0) -> None:
    left, top, right, bottom = (round(edge) for edge in box)
    thickness = 1 + max(canvas.shape[:2]) // 1200
    cv2.rectangle(canvas, (left - margin, top - margin), (right - 1 + margin, bottom - 1 + margin), colour, thickness)


def caption(
    canvas: np.ndarray, text: str, corner: tuple[int, int] = (4, 13), colour: tuple[int, ...] = (255, 255, 255)
) -> np.ndarray:
    text = text.encode("ascii", "replace").decode()  # All that OpenCV's font has.
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.38, 1)
    ground = canvas[max(corner[1] - height - 2, 0) : corner[1] + 3, max(corner[0] - 1, 0) : corner[0] + width + 1]
    ground //= 3
    return cv2.putText(canvas, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.38, colour, 1, cv2.LINE_AA)


def draw_targets(
    image: np.ndarray, boxes: Sequence[Sequence[float]] | np.ndarray, colour: tuple[int, ...] = RED
) -> np.ndarray:
    canvas = stretched(image)
    for box in boxes:
        _frame(canvas, box, colour, margin=5)
    return canvas


def fitted(picture: np.ndarray, width: int, height: int) -> np.ndarray:
    """Scaled to fit, centred on white."""
    scale = min(width / picture.shape[1], height / picture.shape[0])
    size = (max(round(picture.shape[1] * scale), 1), max(round(picture.shape[0] * scale), 1))
    canvas = np.full((height, width, 3), 255, np.uint8)
    x, y = (width - size[0]) // 2, (height - size[1]) // 2
    canvas[y : y + size[1], x : x + size[0]] = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    return canvas


def magnified_comparison(image: np.ndarray, predicted: np.ndarray, truth: np.ndarray, title: str) -> list[np.ndarray]:
    """The frame, then its worst places magnified: plain above, and below with hits, false and missed pixels."""
    plain = stretched(image)
    marked = plain.copy()
    for where, colour in ((predicted & truth, GREEN), (predicted & ~truth, RED), (truth & ~predicted, BLUE)):
        marked[where] = colour
    places = mask_blobs(predicted | truth).boxes.tolist()
    wrong = predicted ^ truth
    places.sort(key=lambda box: -np.count_nonzero(wrong[box[1] : box[3], box[0] : box[2]]))
    overview, half = marked.copy(), PANEL // 2
    zooms = np.full((PANEL, MAGNIFIED * (half + 2), 3), 255, np.uint8)
    for number, (left, top, right, bottom) in enumerate(places[:MAGNIFIED]):
        _frame(overview, (left, top, right, bottom), (255, 210, 0), margin=7)
        side = max(20, right - left + 8, bottom - top + 8)
        y = max(min((top + bottom - side) // 2, len(plain) - side), 0)
        x = max(min((left + right - side) // 2, plain.shape[1] - side), 0)
        pair = [
            fitted(layer[y : y + side, x : x + side].repeat(8, 0).repeat(8, 1), half, half) for layer in (plain, marked)
        ]
        zooms[:, 2 + number * (half + 2) :][:, :half] = np.vstack(pair)
    return [caption(fitted(overview, PANEL * 4 // 3, PANEL), title), zooms]


def _class_colour(label: int) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(label * 0.618 % 1, 0.8, 1))


def draw_detections(
    image: np.ndarray, found: Detections, classes: Sequence[str], min_score: float = SHOWN_SCORE
) -> np.ndarray:
    canvas = to_rgb(image).copy()
    for box, score, label in zip(*(part[found.scores >= min_score][::-1].tolist() for part in found), strict=True):
        _frame(canvas, box, _class_colour(label))
        if box[2] - box[0] >= 24:
            caption(
                canvas,
                f"{classes[label]} {score:.2f}",
                (round(box[0]) + 1, max(round(box[1]) - 3, 10)),
                _class_colour(label),
            )
    return canvas


def draw_trails(canvas: np.ndarray, trails: Mapping[int, np.ndarray]) -> np.ndarray:
    """Draw each track's id and (N, 2) x, y places on the canvas. The newest place stays clear, to show the target."""
    for number, trail in trails.items():
        points, colour = np.rint(trail).astype(np.int32), _class_colour(number)
        x, y = points[-1].tolist()
        clear = np.s_[max(y - 4, 0) : y + 5, max(x - 4, 0) : x + 5]
        target = canvas[clear].copy()
        cv2.polylines(canvas, [points], False, colour, 1, cv2.LINE_AA)
        canvas[clear] = target
        caption(canvas, str(number), (x + 10, y + 18), colour)
    return canvas


def draw_truth(image: np.ndarray, truth: Boxes) -> np.ndarray:
    canvas = to_rgb(image).copy()
    for box, label, ignored in zip(*(part.tolist() for part in truth[:3]), strict=True):
        _frame(canvas, box, GREY if ignored else _class_colour(label))
    return canvas


def sheet(name: str, text: str, tiles: Sequence[np.ndarray], columns: int) -> Picture:
    """Pictures of one size on a grid."""
    spaced = [np.pad(tile, ((0, 6), (0, 6), (0, 0)), constant_values=255) for tile in tiles]
    spaced += [np.full_like(spaced[0], 255)] * (-len(spaced) % columns)
    grid = np.vstack([np.hstack(spaced[start : start + columns]) for start in range(0, len(spaced), columns)])
    return Picture(name, text, cv2.imencode(".png", grid[..., ::-1])[1].tobytes(), wide=True)


def spread[T](items: Sequence[T], count: int = 20) -> Sequence[T]:
    """A few items from all over a list."""
    return items[:: max(len(items) // count, 1)][:count]


def contact_sheet(named: Iterable[tuple[str, np.ndarray]]) -> Picture:
    tiles = [caption(fitted(picture, 300, 220), name) for name, picture in named]
    return sheet("contact_sheet", "Images from all splits with their labels, as they were read.", tiles, 5)
