"""A comparison's charts: bars, the score along each numeric key, and all methods' curves."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes

from faintsight.reporting import plots
from faintsight.reporting.comparison.names import key_name, settings_text
from faintsight.reporting.comparison.rows import METHOD_KEYS, Comparison, Row, grouped, setting
from faintsight.reporting.document import SCORES, Picture

# Every method has a marker of its own, and a pair of colour and dashes, so that grey print loses nothing.
_MARKERS = "osD^v<>PXph*d+x1"
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b8860b", "#56b4e9", "#6a3d9a")
_DASHES = ("-", "--", "-.", ":")
MOST_METHODS = len(_MARKERS)


class Curve(NamedTuple):
    name: str
    title: str
    x: tuple[str, str]  # the column of curves.csv, and its label
    y: tuple[str, str]
    logarithmic: bool = False


_PRECISION = ("precision", "precision")
_CURVES = {
    "infrared": (
        Curve("roc", "Pixel ROC", ("fpr", "false positive rate"), ("tpr", "true positive rate"), True),
        Curve("pd_fa", "Pd against Fa", ("fa", "Fa"), ("pd", "Pd"), True),
        Curve("pd_false", "Pd against false targets", ("false_per_frame", "false targets a frame"), ("pd", "Pd"), True),
        Curve("precision_recall", "Pixel precision against recall", ("tpr", "recall"), _PRECISION),
    ),
    "fog": (
        Curve("precision_recall", "Precision against recall at IoU 0.5, over all classes", ("recall",) * 2, _PRECISION),
    ),
}


def drawn_rows(comparison: Comparison) -> tuple[list[Row], str]:
    """As many rows as one figure can tell apart, and a sentence if that is not all."""
    ranked = sorted(comparison.rows, key=lambda row: -(row.mean(f"val/{comparison.headline}") or 0))
    kept = {id(row) for row in ranked[:MOST_METHODS]}
    note = f" Of {len(ranked)} rows, the first {MOST_METHODS} by validation." * (len(ranked) > MOST_METHODS)
    return [row for row in comparison.rows if id(row) in kept], note


def _points(rows: Sequence[Row], key: str) -> tuple[list[float], list[float]]:
    means = [math.nan if (mean := row.mean(key)) is None else 100 * mean for row in rows]
    return means, [100 * (row.deviation(key) or 0) for row in rows]


def plot_bars(comparison: Comparison, name: str) -> Picture:
    rows, baseline, score = comparison.rows, comparison.baseline, SCORES[comparison.headline].title

    def draw(plot: Axes) -> None:
        means, deviations = _points(rows, f"test/{comparison.headline}")
        colours = ["#c4c9d1" if row is baseline else "C0" for row in rows]
        plot.barh(range(len(rows)), means, xerr=deviations, capsize=3, color=colours)
        plot.set_yticks(range(len(rows)), [plots.literal(comparison.label(row), 40) for row in rows])
        plot.invert_yaxis()

    text = f"Test {score}, with the baseline in grey. {comparison.title}."
    return plots.chart(name, text, draw, (4.6, max(3.2, 0.2 * len(rows))), pdf=True, xlabel=f"{score} (points)")


def plot_sweep(comparison: Comparison, key: str, name: str) -> Picture | None:
    """The score along one numeric key, with a line for each setting of the others."""

    def others(row: Row) -> str:
        rest = {own: value for own, value in row.values.items() if own != key}
        differing = {own: value for own, value in rest.items() if own not in METHOD_KEYS or own in keys}
        return settings_text(differing | {"trained on": row.first.trained_on if mixed else None})

    keys, mixed = comparison.keys, comparison.mixes_training_sets
    numeric = (row for row in comparison.rows if type(row.values.get(key)) in (int, float))
    lines = grouped(sorted(numeric, key=lambda row: row.values[key]), others)
    if not (lines := {label: rows for label, rows in lines.items() if len(rows) > 1}):
        return None

    def draw(plot: Axes) -> None:
        for number, (label, rows) in enumerate(lines.items()):
            for split, dashes in (("test", "-"), ("val", "--")):
                if any(row.scores(f"{split}/{comparison.headline}") for row in rows):
                    style: Any = _style(number) | {"linestyle": dashes, "label": plots.literal(f"{split} {label}", 40)}
                    positions = [setting(row.first, key) for row in rows]
                    plot.errorbar(positions, *_points(rows, f"{split}/{comparison.headline}"), capsize=3, **style)

    symbol, score = key_name(key), SCORES[comparison.headline].title
    text = f"{score} against {symbol}. {comparison.title}."
    return plots.chart(name, text, draw, pdf=True, xlabel=plots.literal(symbol), ylabel=f"{score} (points)")


def _style(number: int) -> dict[str, Any]:
    return {
        "color": _COLOURS[number % len(_COLOURS)],
        "linestyle": _DASHES[number % len(_DASHES)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "markerfacecolor": "white" if number % 2 else None,
        "markersize": 3.5,
        "markeredgewidth": 0.7,
        "linewidth": 0.9,
    }


def mean_curves(row: Row) -> dict[str, list[float]]:
    """Each column's mean over seeds, at the thresholds or recalls that all seeds have."""
    seeds = list({run.settings["seed"]: own for run in row.counted_records() if (own := run.curves())}.values())
    places = [{step: place for place, step in enumerate(next(iter(own.values())))} for own in seeds]
    steps = [step for step in (places[0] if places else ()) if all(step in own for own in places)]
    return {
        name: [statistics.fmean(own[name][at[step]] for own, at in zip(seeds, places, strict=True)) for step in steps]
        for name in (seeds[0] if seeds else ())
        if all(name in own for own in seeds)
    }


def _overlay(name: str, caption: str, curve: Curve, lines: Sequence[tuple[Any, Any, dict[str, Any]]]) -> Picture:
    def draw(plot: Axes) -> None:
        for number, (x, y, style) in enumerate(lines):
            step = max(len(x) // 7, 1)
            plot.plot(x, y, markevery=(number % step, step), **style)
        if curve.logarithmic:  # Linear below the least rate that was seen, so that a rate of 0 has a place.
            least = min((value for x, _, _ in lines for value in x if value > 0), default=1e-6)
            plot.set_xscale("symlog", linthresh=10 ** math.floor(math.log10(least)), linscale=1)
            plot.xaxis.get_major_locator().set_params(numticks=7)  # type: ignore[call-arg]
            plot.set_xlim(left=0)
        else:
            plot.set_xlim(0, 1)
        longest = max(len(style["label"]) for _, _, style in lines)
        columns = 3 if longest <= 13 else 2 if longest <= 26 else 1
        plot.figure.legend(loc="outside lower center", ncols=columns, fontsize=7, handlelength=3, columnspacing=1)
        plot.figure.set_figheight(2.7 + 0.15 * math.ceil(len(lines) / columns))  # type: ignore[union-attr]

    return plots.chart(name, caption, draw, (3.5, 3.5), pdf=True, xlabel=curve.x[1], ylabel=curve.y[1], ylim=(0, 1.02))


def plot_curves(comparison: Comparison, prefix: str, every_label: Sequence[str]) -> Iterator[Picture]:
    """A method has one style on all test sets, if `every_label` is short enough. The baseline is black."""
    (rows, note), baseline = drawn_rows(comparison), comparison.baseline
    labels, means = [comparison.label(row) for row in rows], [mean_curves(row) for row in rows]
    numbered = list(every_label) if len(every_label) <= MOST_METHODS else labels
    styles = [
        _style(numbered.index(label))
        | {"label": plots.literal(label, 56)}
        | ({"color": "black", "linestyle": "-", "linewidth": 1.6, "zorder": 3} if row is baseline else {})
        for row, label in zip(rows, labels, strict=True)
    ]
    for curve in _CURVES[comparison.task]:
        x, y = curve.x[0], curve.y[0]
        lines = [(own[x], own[y], style) for own, style in zip(means, styles, strict=True) if own.get(x) and y in own]
        missing = [label for label, own in zip(labels, means, strict=True) if y not in own]
        if lines:
            caption = f"{curve.title}, averaged over seeds. {comparison.title}.{note}"
            caption += f" Not recorded for {'; '.join(missing)}." * bool(missing)
            yield _overlay(f"{prefix}_{curve.name}", caption, curve, lines)


def plot_scores(comparison: Comparison, prefix: str) -> Iterator[Picture]:
    yield plot_bars(comparison, f"{prefix}_bars")
    for word, keys in grouped(comparison.keys, lambda key: "".join(filter(str.isalnum, key.split(".")[-1]))).items():
        for number, key in enumerate(keys):
            if picture := plot_sweep(comparison, key, f"{prefix}_{word}{number or ''}"):
                yield picture
