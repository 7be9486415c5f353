"""Charts in one style."""

import io
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from faintsight.reporting.document import SCORES, Picture

_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # TrueType. Publishers refuse the default, Type 3.
}
Series = Mapping[str, tuple[Any, Any]]


def literal(text: str, most: int = 200) -> str:
    """Keep matplotlib from reading users' text as a formula, or a leading underscore as "hide".

    A text of more than `most` characters loses its middle.
    """
    text = " ".join(text.split()).encode(errors="replace").decode()
    text = text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 - most + 1 :]}"
    return text.replace("$", r"\$").lstrip("_")


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def rendered(figure: Figure, name: str, caption: str, pdf: bool = False) -> Picture:
    """Call this inside `style`."""
    png, vector = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", pil_kwargs={"compress_level": 3})
    if pdf:
        figure.set_layout_engine("none")  # The layout is known by now.
        figure.savefig(vector, format="pdf", metadata={"CreationDate": None})
    return Picture(name, caption, png.getvalue(), pdf=vector.getvalue() or None)


def chart(
    name: str,
    caption: str,
    draw: Callable[[Axes], Any],
    inches: tuple[float, float] = (4.6, 3.2),
    pdf: bool = False,
    **axes: Any,
) -> Picture:
    """A picture of what `draw` puts on one pair of axes, which take `axes` as properties."""
    with style():
        figure = Figure(inches, dpi=round(690 / inches[0]), layout="constrained")
        plot = figure.subplots()
        draw(plot)
        plot.set(**axes)
        if len(plot.get_legend_handles_labels()[1]) > 1 and not figure.legends:
            plot.legend(fontsize=7)
        return rendered(figure, name, caption, pdf)


def lines(name: str, caption: str, series: Series, marker: str = "", **axes: Any) -> Picture:
    def draw(plot: Axes) -> None:
        for label, (x, y) in series.items():
            plot.plot(x, y, marker=marker, markersize=3, linewidth=1.2, label=literal(label))

    return chart(name, caption, draw, **axes)


def histogram(name: str, caption: str, values: Sequence[float], xlabel: str) -> Picture:
    return chart(name, caption, lambda plot: plot.hist(values, 30), xlabel=xlabel, ylabel="count")


def training_curves(rows: Mapping[int, Mapping[str, float]]) -> list[Picture]:
    keys = dict.fromkeys(key for row in rows.values() for key in row)

    def series(chosen: Callable[[str], bool]) -> Series:
        points = {key: [(step, row[key]) for step, row in rows.items() if key in row] for key in keys if chosen(key)}
        return {key.partition("/")[2]: ([x for x, _ in pairs], [y for _, y in pairs]) for key, pairs in points.items()}

    terms = series(lambda key: key.startswith("train/"))
    scores = series(lambda key: key.startswith("val/") and key[4:] in SCORES and SCORES[key[4:]].is_share)
    pictures = [lines("losses", "Loss terms during training.", terms, xlabel="update", yscale="log")] if terms else []
    if scores:
        pictures.append(lines("validation", "Validation scores during training.", scores, "o", xlabel="update"))
    return pictures
