"""Grouping runs into the rows of a table, and their statistics over seeds."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from scipy.special import stdtrit

from faintsight.core.errors import log
from faintsight.metrics import HEADLINES

# Choices that set many keys at once. They stand for those keys in a table.
GROUPS = ("experiment", "recipe", "model.name", "ablation")
ABLATIONS = ("baseline", "kg", "se", "ta", "se_ta", "kg_ta", "kg_se", "none", "rsurd", "resnet", "no_attention")
REFERENCE = {"ablation": ("baseline", "none"), "loss.lambda1": (1.0,), "loss.lambda2": (1.4,)}
TRAINING_DATA = "training data"


class Run(NamedTuple):
    folder: Path
    settings: dict[str, Any]  # by dotted key
    given: set[str]  # the keys that the user set
    scores: dict[str, float]
    images: dict[str, int]
    fingerprints: dict[str, str]

    def on_test_set(self, name: str, root: str, images: int, fingerprint: str) -> "Run":
        """A run that trained on several datasets, as if it had been tested on this one alone."""
        prefix = f"test/{name}/"
        scores = {key: score for key, score in self.scores.items() if key.startswith("val/")}
        scores |= {
            f"test/{key.removeprefix(prefix)}": own for key, own in self.scores.items() if key.startswith(prefix)
        }
        return self._replace(
            settings=self.settings | {"data.root": root},
            scores=scores,
            images=self.images | {"test": images},
            fingerprints=self.fingerprints | {"test": fingerprint},
        )


@dataclass
class Row:
    """Runs that differ only in their seed."""

    values: dict[str, Any]
    runs: dict[int, Run]

    def scores(self, key: str) -> dict[int, float]:
        return {seed: run.scores[key] for seed, run in self.runs.items() if key in run.scores}

    def mean(self, key: str) -> float | None:
        return statistics.fmean(values.values()) if (values := self.scores(key)) else None

    def deviation(self, key: str) -> float | None:
        return statistics.stdev(values.values()) if len(values := self.scores(key)) > 1 else None

    def difference(self, baseline: "Row", key: str) -> tuple[float | None, float | None]:
        """The mean difference over the seeds that both have, and the half-width of its 95% t-interval."""
        other = baseline.scores(key)
        pairs = [value - other[seed] for seed, value in self.scores(key).items() if seed in other]
        if len(pairs) < 2:
            return (pairs[0] if pairs else None), None
        return statistics.fmean(pairs), float(stdtrit(len(pairs) - 1, 0.975)) * statistics.stdev(pairs) / len(
            pairs
        ) ** 0.5


@dataclass
class Comparison:
    """All runs that were scored on one test set."""

    title: str
    headline: str
    keys: list[str]
    rows: list[Row]

    @property
    def baseline(self) -> Row:
        def nearness(row: Row) -> float:
            return sum(
                1 / (1 + usual.index(row.values[key]))
                for key, usual in REFERENCE.items()
                if row.values.get(key) in usual
            )

        return max(self.rows, key=nearness)


def _order(value: Any) -> tuple[int, Any]:
    if isinstance(value, int | float):
        return 0, value
    return (1, ABLATIONS.index(value)) if value in ABLATIONS else (2, str(value))


def _differing_keys(settings: Sequence[dict[str, Any]], given: set[str]) -> list[str]:
    """The keys that users set to different values, and any other that tells apart what those do not."""

    def kinds(keys: Sequence[str]) -> int:
        return len({repr([own.get(key) for key in keys]) for own in settings})

    every = dict.fromkeys([*GROUPS, *(key for own in settings for key in own if key != TRAINING_DATA), TRAINING_DATA])
    differing = [key for key in every if key != "seed" and kinds([key]) > 1]
    chosen = [key for key in differing if key in GROUPS or key in given]
    for key in differing:
        if kinds([*chosen, key]) > kinds(chosen):
            chosen.append(key)
    return chosen


def _comparison(runs: Sequence[Run]) -> Comparison:
    settings = [run.settings | {TRAINING_DATA: run.fingerprints.get("train")} for run in runs]
    keys = _differing_keys(settings, set().union(*(run.given for run in runs)))
    rows: dict[str, Row] = {}
    for run, own in zip(runs, settings, strict=True):
        values = {key: own.get(key) for key in keys}
        row = rows.setdefault(repr(values), Row(values, {}))
        if earlier := row.runs.get(run.settings["seed"]):
            log.warning("%s repeats %s with the same seed. Only the later one counts.", run.folder, earlier.folder)
        row.runs[run.settings["seed"]] = run
    first = runs[0].settings
    fog = f", beta {first['data.beta']}" if "data.beta" in first else ""
    part = f" (trainer.limit_test_batches={first['trainer.limit_test_batches']})" * (
        first["trainer.limit_test_batches"] is not None
    )
    title = f"{Path(first['data.root']).name}{fog}: {runs[0].images['test']} test images{part}"
    return Comparison(
        title,
        HEADLINES[first["task"]],
        keys,
        sorted(rows.values(), key=lambda row: list(map(_order, row.values.values()))),
    )


def compare(runs: Sequence[Run]) -> list[Comparison]:
    """One comparison per test set, for runs in the order in which they ended."""
    by_test_set = defaultdict(list)
    for run in runs:
        by_test_set[run.fingerprints["test"], run.settings["trainer.limit_test_batches"]].append(run)
    return sorted(map(_comparison, by_test_set.values()), key=lambda comparison: comparison.title)
