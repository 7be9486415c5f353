"""Grouping runs into named rows, and their statistics over seeds."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from scipy.special import stdtrit

from faintsight.core.errors import log
from faintsight.metrics import HEADLINE_WITHOUT_MASKS, HEADLINES
from faintsight.reporting.comparison.names import ABLATIONS, METHODS, order, settings_text
from faintsight.reporting.comparison.runs import Run, ScoredSet

METHOD_KEYS = ("model.name", "ablation")
TRAINING_DATA = "training data"
# These may differ between the runs of one row. The images' fingerprints stand for the paths.
_NOT_SETTINGS = (
    *("seed", "command", "experiment", "trainer.accelerator", "trainer.limit_test_batches"),
    *("data.name", "data.root", "data.also", "data.curve"),
)
# The baseline is the row with most of these values, of which an earlier one counts for more.
_REFERENCE = {
    "model.name": ("mfeu", "three_encoder"),
    "ablation": ("baseline", "none"),
    "loss.lambda1": (1.0,),
    "loss.lambda2": (1.4,),
}


def grouped[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> dict[Any, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


@dataclass
class Row:
    """The runs on one test set that differ only in their seed.

    Attributes:
        name: the method, with the settings that tell it from others of its kind. It is the same on every test set.
        values: those settings, by key.
        runs: by seed.
        records: every run, repeats included, to look for costs, curves and examples in.
    """

    name: str
    values: dict[str, Any]
    runs: dict[int, Run] = field(default_factory=dict)
    records: list[Run] = field(default_factory=list)

    @property
    def first(self) -> Run:
        return self.runs[min(self.runs)]

    @property
    def position(self) -> list[tuple[int, Any]]:
        return [order(value, METHODS if key == "model.name" else ABLATIONS) for key, value in self.values.items()]

    def add(self, run: Run) -> None:
        """A second test of the same weights only adds the scores that the first one lacks."""
        self.records.append(run)
        earlier = self.runs.get(seed := run.settings["seed"])
        if earlier and run.retested:
            run = replace(earlier, scores=run.scores | earlier.scores) if earlier.trained_in == run.trained_in else run
        if earlier and earlier.trained_in != run.trained_in:
            log.warning("%s repeats %s with the same seed. Only the later one counts.", run.folder, earlier.folder)
        self.runs[seed] = run

    def counted_records(self) -> list[Run]:
        """By seed, the records of the weights whose scores count."""
        counted = (run for run in self.records if run.trained_in == self.runs[run.settings["seed"]].trained_in)
        return sorted(counted, key=lambda run: run.settings["seed"])

    def scores(self, key: str) -> dict[int, float]:
        return {seed: run.scores[key] for seed, run in self.runs.items() if key in run.scores}

    def mean(self, key: str) -> float | None:
        return statistics.fmean(values.values()) if (values := self.scores(key)) else None

    def deviation(self, key: str) -> float | None:
        return statistics.stdev(values.values()) if len(values := self.scores(key)) > 1 else None

    def difference(self, baseline: Row, key: str) -> tuple[float | None, float | None]:
        """The mean difference over the seeds that both have, and the half-width of its 95% t-interval."""
        other = baseline.scores(key)
        pairs = [value - other[seed] for seed, value in self.scores(key).items() if seed in other]
        if len(pairs) < 2:
            return (pairs[0] if pairs else None), None
        standard_error = statistics.stdev(pairs) / len(pairs) ** 0.5
        return statistics.fmean(pairs), float(stdtrit(len(pairs) - 1, 0.975)) * standard_error


@dataclass
class Comparison:
    """All rows that were scored on one test set."""

    test_set: ScoredSet
    rows: list[Row]

    @property
    def name(self) -> str:
        limit = self.test_set.limit
        return self.test_set.name + ("" if limit is None else f" (trainer.limit_test_batches={limit})")

    @property
    def task(self) -> str:
        return str(self.rows[0].first.settings["task"])

    @property
    def headline(self) -> str:
        located = any(row.scores(f"test/{HEADLINE_WITHOUT_MASKS}") for row in self.rows)
        return HEADLINE_WITHOUT_MASKS if located else HEADLINES[self.task]

    @property
    def title(self) -> str:
        return f"{self.name}: {self.test_set.count} test images"

    @property
    def keys(self) -> list[str]:
        """The settings that name the rows, and any other that was typed with different values."""
        naming = dict.fromkeys(key for row in self.rows for key in row.values)
        typed = {key for row in self.rows for key in row.first.config.given} - {*naming, *_NOT_SETTINGS}
        values = {key: {repr(setting(row.first, key)) for row in self.rows} for key in (*naming, *sorted(typed))}
        return [key for key, own in values.items() if len(own if key in naming else own - {"None"}) > 1]

    @property
    def mixes_training_sets(self) -> bool:
        return len({row.first.trained_on for row in self.rows}) > 1

    def label(self, row: Row) -> str:
        return f"{row.name}, trained on {row.first.trained_on}" if self.mixes_training_sets else row.name

    @property
    def baseline(self) -> Row:
        def nearness(row: Row) -> tuple[bool, float]:
            values = {key: row.first.settings.get(key) for key in _REFERENCE}
            places = (usual.index(values[key]) for key, usual in _REFERENCE.items() if values[key] in usual)
            return row.first.at_home, sum(1 / (1 + place) for place in places)

        return max(self.rows, key=nearness)


def setting(run: Run, key: str) -> Any:
    """Of a path to data only the name, since each machine keeps its data elsewhere."""
    if key == TRAINING_DATA:
        return run.facts.get("fingerprints", {}).get("train")
    value = run.settings.get(key)
    return Path(value).name if key.startswith("data.") and isinstance(value, str) else value


def _telling_keys(runs: Sequence[Run]) -> list[str]:
    """Few keys that tell apart the different runs of one method. Those that the user chose are tried first.

    Datasets bring their own batch and crop sizes, so across datasets only the recipe and the network count.
    """
    every = list(dict.fromkeys(key for run in runs for key in run.settings if key not in _NOT_SETTINGS))

    def kinds(keys: Sequence[str], with_dataset: bool) -> int:
        places = (run.trained_on if with_dataset or not run.facts else "" for run in runs)
        return len(
            {repr([place, *(setting(run, key) for key in keys)]) for place, run in zip(places, runs, strict=True)}
        )

    given, written = (set().union(*(getattr(run.config, own) for run in runs)) for own in ("given", "written"))
    every.sort(key=lambda key: (key != "recipe", key not in given, not key.endswith(("_target_", ".name"))))
    preferred = [key for key in every if key == "recipe" or key in given]
    # An experiment of the user's own names a row, unless it also splits one.
    own_experiment = bool(written) and kinds([*every, "experiment"], True) == kinds(every, True)
    chosen: list[str] = []
    for key in (*preferred, *["experiment"] * own_experiment, *sorted(written & {*every}), *every, TRAINING_DATA):
        with_dataset = key != "recipe" and not key.startswith("model.")
        if kinds([*chosen, key], with_dataset) > kinds(chosen, with_dataset):
            chosen.append(key)
    return chosen


def _named(runs: Sequence[Run]) -> Iterable[tuple[Run, str, dict[str, Any]]]:
    """Each run of one task with its row's name and values. Ablations of a single model need no model's name."""
    methods = grouped(runs, lambda run: tuple(run.settings[key] for key in METHOD_KEYS))
    variants = Counter(model for model, _ in methods)
    for (model, ablation), own in methods.items():
        ablated, keys = variants[model] > 1 or ablation != "none", _telling_keys(own)
        words = [METHODS.get(model, model)] * (len(variants) > 1 or len(methods) == 1)
        words += [ABLATIONS.get(ablation, ablation)] * ablated
        for run in own:
            values = {key: setting(run, key) for key in keys}
            name = ", ".join(words) + (f" ({text})" if (text := settings_text(values)) else "")
            yield run, name, dict(zip(METHOD_KEYS, (model, ablation), strict=True)) | values


def compare(runs: Sequence[Run]) -> list[Comparison]:
    """One comparison per test set. Of runs with the same settings and seed, the last one counts."""
    rows: dict[ScoredSet, dict[str, Row]] = defaultdict(dict)
    for of_task in grouped(runs, lambda run: run.settings["task"]).values():
        for run, name, values in _named(of_task):
            rows[run.test_set].setdefault(repr([values, run.trained_on]), Row(name, values)).add(run)
    comparisons = [
        Comparison(test_set, sorted(own.values(), key=lambda row: (row.position, row.first.trained_on)))
        for test_set, own in rows.items()
    ]
    return sorted(comparisons, key=lambda comparison: (comparison.task, comparison.title))
