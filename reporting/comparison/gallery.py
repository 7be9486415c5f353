"""The same test images for all methods, each beside a magnified target. `reporting/examples.py` records them."""

import base64
import io
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from faintsight.reporting import plots
from faintsight.reporting.comparison.figures import drawn_rows
from faintsight.reporting.comparison.rows import Comparison
from faintsight.reporting.document import Picture

Example = dict[str, Any]

DPI = 200
WIDTH, HEIGHT = 1200, 1560  # The most pixels for the images, so that the figure fits a page.
LEFT, TOP, BOTTOM, GAP = 200, 30, 50, 4
# Each kind of box has its own shape or dashes, as well as its colour.
_KINDS = {
    "truth": ("label", "#ffffff", "s", "-"),
    "found": ("found", "#3cf06e", "s", "-"),
    "false": ("false alarm", "#ff5a3c", "o", (0, (1, 1))),
    "missed": ("missed", "#46b4ff", "D", (0, (3, 1.5))),
}
_OUTLINE = "#ffc400"


def _decoded(text: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(text)), formats=["JPEG", "PNG"])


def _aspect(example: Example) -> float:
    return float(np.clip(example["size"][0] / example["size"][1], 0.5, 3.5))


def _side(examples: Sequence[Example]) -> int:
    """The height of a row in which these images and their square zooms fill the width."""
    return int((WIDTH - 4 * GAP * len(examples)) / sum(1 + _aspect(example) for example in examples))


def _edges(boxes: np.ndarray) -> np.ndarray:
    """(N, 5, 2) closed outlines of (N, 4) xyxy boxes."""
    return boxes[:, [0, 1, 2, 1, 2, 3, 0, 3, 0, 1]].reshape(-1, 5, 2)


def _mask_edges(mask: np.ndarray) -> np.ndarray:
    """(N, 2, 2) segments along the pixel borders of a boolean mask, as x and y."""
    padded = np.pad(mask, 1)
    upright = np.argwhere(padded[1:-1, 1:] != padded[1:-1, :-1])[:, None, ::-1] + np.array([(0, 0), (0, 1)])
    level = np.argwhere(padded[1:, 1:-1] != padded[:-1, 1:-1])[:, None, ::-1] + np.array([(0, 0), (1, 0)])
    return np.concatenate([upright, level])


class _Sheet:
    """One bitmap of all images, under vector marks. Hundreds of axes would take many seconds to draw."""

    def __init__(self, width: int, height: int, side: int, masks: bool) -> None:
        self.bitmap, self.side, self.masks = Image.new("RGB", (width, height), "white"), side, masks
        self.marks: dict[str, list[np.ndarray]] = {kind: [] for kind in (*_KINDS, "outline")}

    def add(self, example: Example, x: int, y: int, kinds: Sequence[str], zoom: str) -> int:
        """Draw the image with these kinds of box, and `zoom` beside it. Gives the x of the next example."""
        side, size, window = self.side, np.array(example["size"]), np.array(example["window"], float)
        room = round(side * _aspect(example))
        scale, zoom_x = min(room / size[0], side / size[1]), x + room + GAP
        fitted = tuple(np.maximum((size * scale).round().astype(int), 1).tolist())
        self.bitmap.paste(_decoded(example["image"]).convert("RGB").resize(fitted, Image.Resampling.LANCZOS), (x, y))
        self.bitmap.paste(
            _decoded(example[zoom]).convert("RGB").resize((side, side), Image.Resampling.NEAREST), (zoom_x, y)
        )
        if "truth" in kinds:
            self.marks["outline"] += [*_edges(window[None]) * scale + (x, y)]
        if zoom == "zoom_predicted":
            truth = np.asarray(_decoded(example["zoom_truth"]), bool)
            self.marks["outline"] += [*_mask_edges(truth) * side / len(truth) + (zoom_x, y)]
        for kind in kinds:
            boxes = np.array(example[kind], float).reshape(-1, 4)
            if self.masks:
                self.marks[kind] += [*(boxes[:, :2] + boxes[:, 2:]) / 2 * scale + (x, y)]
                continue
            inside = ((boxes - np.tile(window[:2], 2)) * side / (window[2] - window[0])).clip(0, side)
            inside = inside[(inside[:, 2:] > inside[:, :2]).all(1)]
            self.marks[kind] += [*_edges(boxes) * scale + (x, y), *_edges(inside) + np.array([zoom_x, y])]
        return zoom_x + side + 3 * GAP

    def draw(self, plot: Axes) -> None:
        plot.imshow(self.bitmap, extent=(0, self.bitmap.width, self.bitmap.height, 0), interpolation="none")
        plot.add_collection(LineCollection(self.marks["outline"], colors=_OUTLINE, linewidths=0.5))
        handles = []
        for kind, (label, colour, marker, dashes) in _KINDS.items():
            if self.masks:
                style: Any = {"marker": marker, "markersize": 5, "markerfacecolor": "none", "markeredgewidth": 0.6}
                style["linestyle"] = "none"
                plot.plot(*np.reshape(self.marks[kind], (-1, 2)).T, color=colour, **style)
            else:
                style = {"linestyle": dashes, "linewidth": 0.6}
                plot.add_collection(LineCollection(self.marks[kind], colors=colour, **style))
            handles.append(Line2D([], [], color=colour, label=label, **style))
        backdrop: Any = {"frameon": True, "facecolor": "#303030", "framealpha": 1, "labelcolor": "white"}
        plot.legend(handles=handles, loc="lower center", ncols=len(handles), fontsize=7, borderaxespad=0.1, **backdrop)


def _figure(methods: Sequence[tuple[str, Sequence[Example]]]) -> Figure:
    examples = methods[0][1]
    masks = "zoom_truth" in examples[0]
    rows = [("image", examples, ["truth"], "zoom")] if masks else []
    rows += [("labels", examples, ["truth"], "zoom_truth" if masks else "zoom")]
    rows += [(label, own, [*_KINDS][1:], "zoom_predicted" if masks else "zoom") for label, own in methods]
    side = min(_side(examples), HEIGHT // len(rows) - GAP, 240)
    width = LEFT + sum(round(side * _aspect(example)) + side + 4 * GAP for example in examples)
    sheet = _Sheet(max(width, 800), TOP + len(rows) * (side + GAP) + BOTTOM, side, masks)
    figure = Figure((sheet.bitmap.width / DPI, sheet.bitmap.height / DPI), dpi=DPI)
    plot = figure.add_axes((0, 0, 1, 1))
    for number, (label, own, kinds, zoom) in enumerate(rows):
        x, y = LEFT, TOP + number * (side + GAP)
        wrapped = textwrap.wrap(label, 16, max_lines=max(side // 24, 1), placeholder="…")
        text = "\n".join(map(plots.literal, wrapped))
        plot.text(LEFT - 2 * GAP, y + side / 2, text, ha="right", va="center", fontsize=7)
        for example in own:
            if not number:
                plot.text(x, TOP - 2 * GAP, plots.literal(example["name"], side // 6), fontsize=6)
            x = sheet.add(example, x, y, kinds, zoom)
    sheet.draw(plot)
    plot.set(xlim=(0, sheet.bitmap.width), ylim=(sheet.bitmap.height, 0))
    plot.set_axis_off()
    return figure


def plot_examples(comparison: Comparison, prefix: str) -> Iterator[Picture]:
    """Each method's first seed. Wide images take two figures."""
    rows, note = drawn_rows(comparison)
    recorded = [
        (comparison.label(row), next(filter(None, (run.examples() for run in row.counted_records())), []))
        for row in rows
    ]
    if not (first := next((own for _, own in recorded if own), None)):
        return
    same = [[example["id"] for example in own] == [example["id"] for example in first] for _, own in recorded]
    methods = [method for method, kept in zip(recorded, same, strict=True) if kept]
    missing = [label for (label, _), kept in zip(recorded, same, strict=True) if not kept]
    shows = "each method's mask inside the label's outline" if "zoom_truth" in first[0] else "the confident detections"
    caption = f"The same images for all methods, each beside a magnified window that shows {shows}. {comparison.title}."
    caption += note + f" Not recorded for {'; '.join(missing)}." * bool(missing)
    count = len(first) if _side(first) >= 100 else 2
    for number, start in enumerate(range(0, len(first), count)):
        with plots.style():
            figure = _figure([(label, own[start : start + count]) for label, own in methods])
            picture = plots.rendered(figure, f"{prefix}_examples{number + 1 if number else ''}", caption, pdf=True)
        picture.wide = True
        yield picture
