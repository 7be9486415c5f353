"""Comparisons as a journal's tables, as a table for each test set, and as rows for a spreadsheet."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from faintsight.reporting.comparison.costs import cost_columns, fastest, first_known, measurements
from faintsight.reporting.comparison.names import key_name, value_name
from faintsight.reporting.comparison.protocol import Protocol
from faintsight.reporting.comparison.published import published_for
from faintsight.reporting.comparison.rows import Comparison, Row, grouped, setting
from faintsight.reporting.document import DASH, SCORES, Table

# The more test sets share a page's width, the fewer of these each one gets, from the front.
_MAIN_SCORES = {
    "infrared": ("iou", "target_f1", "pd", "fa", "niou", "false_per_frame", "f1"),
    "fog": ("map50", "ap", "ap_small", "ap75", "ap_medium", "ap_large"),
}
_SCORES_PER_SET = {1: 6, 2: 5, 3: 3, 4: 3}
_MOST_SETS = 10
_TITLES = {"infrared": "Infrared targets", "fog": "Detection"}
_MODULES = "KG: knowledge guidance. SE: semantic enrichment. TA: texture acquisition."


def in_points(score: str, value: float | None, digits: int = 1, sign: str = "") -> str:
    if value is None:
        return DASH
    own = SCORES[score]
    text = f"{100 * value:{sign}.{digits}f}" if own.is_share else f"{own.factor * value:{sign}.{own.digits}f}"
    return text.replace("-", "−")


def _spread(row: Row | None, key: str, digits: int = 1) -> str:
    name = key.partition("/")[2]
    mean, deviation = (row.mean(key), row.deviation(key)) if row else (None, None)
    return in_points(name, mean, digits) + ("" if deviation is None else f" ± {in_points(name, deviation, digits)}")


def _best(cells: Sequence[str], score: str) -> list[int]:
    """The places of the best mean as it is printed, where there is something to beat."""
    means = {place: float(cell.split()[0]) for place, cell in enumerate(cells) if cell != DASH}
    best = (max if SCORES[score].is_share else min)(means.values(), default=None)
    return [place for place, mean in means.items() if mean == best] if len({*means.values()}) > 1 else []


def _table(title: str, columns: Sequence[tuple[str, list[str]]], note: str, **layout: Any) -> Table:
    rows = [list(cells) for cells in zip(*(cells for _, cells in columns), strict=True)]
    return Table(title, [name for name, _ in columns], rows, " ".join(note.split()), **layout)


def _journal(title: str, sets: Sequence[tuple[Comparison, list[Row]]], across: bool) -> Iterator[Table]:
    """Methods by test sets and, if they were not trained alike, a second table that says how.

    Args:
        across: whether a line holds one training's scores on all sets, instead of a training for each set.
    """
    cells = [(place, row) for place, (_, rows) in enumerate(sets) for row in rows]
    cells.sort(key=lambda cell: (cell[1].first.trained_on if across else "", cell[1].position))
    by_line = grouped(cells, lambda cell: (repr(cell[1].values), across and cell[1].first.trained_on))
    lines = [dict(line) for line in by_line.values()]
    rows = [list(line.values()) for line in lines]
    labels, homes = [("Method", [own[0].name for own in rows])], [own[0].first.trained_on for own in rows]
    if across and len(set(homes)) > 1:
        labels.append(("Trained on", homes))
    elif across:
        title += f" after training on {homes[0]}"

    columns, groups, bold = list(labels), [("", len(labels))], set()
    for place, (comparison, own) in enumerate(sets):
        known = [name for name in _MAIN_SCORES[comparison.task] if any(row.scores(f"test/{name}") for row in own)]
        names = [name for name in SCORES if name in known[: _SCORES_PER_SET.get(len(sets), 1)]]
        groups.append((comparison.name, len(names)))
        for name in names:
            spreads = [_spread(line.get(place), f"test/{name}") for line in lines]
            bold |= {(line, len(columns)) for line in _best(spreads, name)}
            columns.append((SCORES[name].title, spreads))
    costs, cost_note = cost_columns(rows)
    groups += [("", len(costs))] if costs else []

    protocol, counts = Protocol(rows), " / ".join(comparison.test_set.count for comparison, _ in sets)
    spread = ", as mean ± standard deviation over seeds" * any(len(row.runs) > 1 for _, row in cells)
    modules = _MODULES * any({"kg", "se", "ta"} & {*row.values["ablation"].split("_")} for _, row in cells)
    note = f"Scores on {counts} test images, in points{spread}. {'The best is in bold.' * bool(bold)} {modules}"
    note += f" {protocol.summary()} {cost_note}"
    yield _table(title, [*columns, *costs.items()], note, labels=len(labels), groups=groups, bold=bold)
    if protocol.differing:
        differing = protocol.columns()
        note = protocol.slashes(cell for own in differing.values() for cell in own)
        table = _table(f"{title}: what differs in training", [*labels, *differing.items()], note)
        yield replace(table, rows=[cells for cells, trained in zip(table.rows, protocol.lines, strict=True) if trained])


def journal_tables(comparisons: Sequence[Comparison]) -> Iterator[Table]:
    """For each task, the methods on the datasets that they were trained on, and then the cross-dataset tests."""
    scored = (own for own in comparisons if any(row.scores(f"test/{own.headline}") for row in own.rows))
    for task, of_task in grouped(scored, lambda comparison: comparison.task).items():
        away = {(row.name, row.first.trained_on) for own in of_task for row in own.rows if not row.first.at_home}
        at_home = [(own, [row for row in own.rows if row.first.at_home]) for own in of_task]
        crossed = [(own, [row for row in own.rows if (row.name, row.first.trained_on) in away]) for own in of_task]
        for title, sets, across in ((_TITLES[task], at_home, False), ("Cross-dataset tests", crossed, True)):
            filled = [(own, rows) for own, rows in sets if rows]
            for start in range(0, len(filled), _MOST_SETS):
                yield from _journal(title, filled[start : start + _MOST_SETS], across)


def detail_table(comparison: Comparison) -> Table:
    """Every score on one test set, with the validation rank, the difference from a baseline and the paper's figure."""
    rows, headline, baseline = comparison.rows, comparison.headline, comparison.baseline
    title, val = SCORES[headline].title, f"val/{headline}"
    validated = [row for row in rows if row.scores(val)]
    means = [row.mean(val) or 0 for row in validated]
    ranked = len({run.facts["fingerprints"].get("val") for row in validated for run in row.runs.values()}) == 1

    def rank(row: Row) -> str:
        own = row.mean(val)
        return DASH if own is None or not ranked else str(1 + sum(mean > own for mean in means))

    def difference(row: Row) -> str:
        mean, margin = row.difference(baseline, f"test/{headline}")
        ends = () if mean is None or margin is None else (mean - margin, mean + margin)
        interval = f" [{', '.join(in_points(headline, end, 2, '+') for end in ends)}]" if ends else ""
        return "baseline" if row is baseline else in_points(headline, mean, 2, "+") + interval

    columns = {"Method": [row.name for row in rows]}
    columns |= {"Trained on": [row.first.trained_on for row in rows]} if comparison.mixes_training_sets else {}
    for key in comparison.keys:  # Those that the names do not hold.
        if not any(key in row.values for row in rows):
            columns[key_name(key)] = [value_name(key, setting(row.first, key)) for row in rows]
    labels, columns["seeds"] = len(columns), [str(len(row.runs)) for row in rows]
    if means:
        columns |= {"rank": [rank(row) for row in rows], f"val {title}": [_spread(row, val, 2) for row in rows]}
    for name in (name for name in SCORES if any(row.scores(f"test/{name}") for row in rows)):
        columns[SCORES[name].title] = [_spread(row, f"test/{name}", 2 if name == headline else 1) for row in rows]
        if name == headline and len(rows) > 1:
            columns[f"Δ {title}"] = [difference(row) for row in rows]
        if name == headline and any(map(published_for, rows)):
            columns[f"paper's {title}"] = [in_points(headline, published_for(row)) for row in rows]
    note = (
        "Test scores in points, as mean ± standard deviation over seeds, ranked by validation. "
        "Δ is the difference from the baseline, paired by seed, with its 95% interval where there are several seeds."
    )
    return _table(comparison.title, list(columns.items()), note, labels=labels)


def long_rows(comparisons: Sequence[Comparison]) -> tuple[list[str], list[list[Any]]]:
    """The header and one row per test set, method and score, with scores as plain fractions."""
    keys = list(dict.fromkeys(key for comparison in comparisons for key in comparison.keys))
    sizes, speeds, lines = ["parameters", "multiply_adds"], ["frames_per_second", "device", "shared"], []
    for comparison in comparisons:
        baseline = comparison.baseline
        for row in comparison.rows:
            values = [str(value) if isinstance(value := setting(row.first, key), list) else value for key in keys]
            costs = measurements([row])
            about: list[Any] = [row.name, row.first.trained_on, "x".join(map(str, first_known(costs, "input") or ()))]
            about += [*(first_known(costs, key) for key in sizes), *map(fastest(costs).get, speeds)]
            for score in dict.fromkeys(key for run in row.runs.values() for key in run.scores):
                paper = published_for(row) if score == f"test/{comparison.headline}" else None
                figures = (
                    len(row.scores(score)),
                    row.mean(score),
                    row.deviation(score),
                    *row.difference(baseline, score),
                )
                lines.append([comparison.title, *values, score, *figures, paper, *about])
    statistics = ["seeds", "mean", "std", "difference", "difference_margin_95", "paper"]
    return ["test_set", *keys, "score", *statistics, "method", "trained_on", "input", *sizes, *speeds], lines
