"""A comparison of runs as a table, as figures and as rows for a spreadsheet."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from faintsight.reporting import plots
from faintsight.reporting.comparison import Comparison, Row
from faintsight.reporting.document import SCORES, Picture, Table, format_score
from faintsight.reporting.published import published

SYMBOLS = {"loss.lambda1": "λ₁", "loss.lambda2": "λ₂"}


def _label(values: dict[str, Any]) -> str:
    return (
        ", ".join(str(value) if len(values) == 1 else f"{key}={value}" for key, value in values.items()) or "all runs"
    )


def _spread(row: Row, key: str) -> str:
    name, deviation = key.partition("/")[2], row.deviation(key)
    return format_score(name, row.mean(key)) + ("" if deviation is None else f" ± {format_score(name, deviation)}")


def _paper(row: Row) -> float | None:
    figures = {published(run) for run in row.runs.values()}
    return figures.pop() if len(figures) == 1 else None


def summary_table(comparison: Comparison) -> Table:
    rows, headline, baseline = comparison.rows, comparison.headline, comparison.baseline
    title, val = SCORES[headline][0], f"val/{headline}"
    means = [mean for row in rows if (mean := row.mean(val)) is not None]
    ranked = len({run.fingerprints.get("val") for row in rows for run in row.runs.values()}) == 1

    def rank(row: Row) -> str:
        own = row.mean(val)
        return "–" if own is None or not ranked else str(1 + sum(mean > own for mean in means))

    def difference(row: Row) -> str:
        mean, margin = row.difference(baseline, f"test/{headline}")
        interval = (
            ""
            if mean is None or margin is None
            else f" [{format_score(headline, mean - margin, True)}, {format_score(headline, mean + margin, True)}]"
        )
        return "baseline" if row is baseline else format_score(headline, mean, signed=True) + interval

    columns = {key: [str(row.values[key]) for row in rows] for key in comparison.keys}
    columns["seeds"] = [str(len(row.runs)) for row in rows]
    if means:
        columns |= {"rank": [rank(row) for row in rows], f"val {title}": [_spread(row, val) for row in rows]}
    for name in (name for name in SCORES if any(row.scores(f"test/{name}") for row in rows)):
        columns[SCORES[name][0]] = [_spread(row, f"test/{name}") for row in rows]
        if name == headline and len(rows) > 1:
            columns[f"Δ {title}"] = [difference(row) for row in rows]
        if name == headline and any(map(_paper, rows)):
            columns[f"paper's {title}"] = [format_score(headline, _paper(row)) for row in rows]
    note = (
        "Test scores as mean ± standard deviation over seeds, ranked by validation. "
        "Δ is the difference from the baseline, paired by seed, with its 95% interval where there are several seeds."
    )
    return Table(comparison.title, list(columns), [list(cells) for cells in zip(*columns.values(), strict=True)], note)


def _points(rows: Sequence[Row], key: str) -> tuple[list[float], list[float]]:
    nan = float("nan")
    return [nan if (mean := row.mean(key)) is None else mean for row in rows], [row.deviation(key) or 0 for row in rows]


def plot_sweep(comparison: Comparison, key: str, name: str) -> Picture:
    """The score along one numeric key, with a line for each setting of the others."""
    lines: dict[str, list[Row]] = {}
    for row in sorted(comparison.rows, key=lambda row: row.values[key]):
        others = ", ".join(f"{other}={value}" for other, value in row.values.items() if other != key)
        lines.setdefault(others, []).append(row)

    def draw(plot: Axes) -> None:
        for others, rows in lines.items():
            for split, style in (("test", "o-"), ("val", "s--")):
                if len(rows) > 1 and any(row.scores(f"{split}/{comparison.headline}") for row in rows):
                    means, deviations = _points(rows, f"{split}/{comparison.headline}")
                    label = plots.literal(f"{split} {others}")
                    plot.errorbar(
                        [row.values[key] for row in rows],
                        means,
                        deviations,
                        fmt=style,
                        capsize=3,
                        markersize=4,
                        label=label,
                    )

    symbol, score = SYMBOLS.get(key, key), SCORES[comparison.headline][0]
    return plots.chart(
        name, f"{score} against {symbol}. {comparison.title}.", draw, xlabel=plots.literal(symbol), ylabel=score
    )


def figures(comparison: Comparison, number: int) -> list[Picture]:
    rows, score = comparison.rows, SCORES[comparison.headline][0]

    def bars(plot: Axes) -> None:
        means, deviations = _points(rows, f"test/{comparison.headline}")
        plot.barh(
            range(len(rows)),
            means,
            xerr=deviations,
            capsize=3,
            color=["#8a94a3" if row is comparison.baseline else "C0" for row in rows],
        )
        plot.set_yticks(range(len(rows)), [plots.literal(_label(row.values)[-48:]) for row in rows])
        plot.invert_yaxis()

    text = f"Test {score}, with the baseline in grey. {comparison.title}."
    dials = [key for key in comparison.keys if all(type(row.values[key]) in (int, float) for row in rows)]
    return [
        plots.chart(f"table{number}_bars", text, bars, height=max(3.2, 0.25 * len(rows)), xlabel=score),
        *(
            plot_sweep(comparison, key, f"table{number}_{''.join(filter(str.isalnum, key.rpartition('.')[2]))}")
            for key in dials
        ),
    ]


def long_rows(comparisons: Sequence[Comparison]) -> tuple[list[str], list[list[Any]]]:
    """The header and one row per table, setting and score, with the numbers as plain fractions."""
    keys = list(dict.fromkeys(key for comparison in comparisons for key in comparison.keys))
    lines = []
    for comparison in comparisons:
        for row in comparison.rows:
            values = [str(value) if isinstance(value := row.values.get(key), list) else value for key in keys]
            for score in dict.fromkeys(key for run in row.runs.values() for key in run.scores):
                paper = _paper(row) if score == f"test/{comparison.headline}" else None
                statistics = (
                    len(row.scores(score)),
                    row.mean(score),
                    row.deviation(score),
                    *row.difference(comparison.baseline, score),
                )
                lines.append([comparison.title, *values, score, *statistics, paper])
    return ["test_set", *keys, "score", "seeds", "mean", "std", "difference", "difference_margin_95", "paper"], lines
