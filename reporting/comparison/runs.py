"""Reading run folders as results: one for each set of weights and each test set that it was scored on."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from faintsight.core.errors import UserError
from faintsight.core.files import read_json, read_lines
from faintsight.core.run_folder import RunFolder
from faintsight.reporting.comparison.names import DATASETS

COST_FILE, CURVES_FILE, EXAMPLES_FILE = "cost.json", "curves.csv", "examples.json"


class StoredConfig(NamedTuple):
    settings: dict[str, Any]  # by dotted key, without those that cannot change a result
    given: set[str]  # the keys that the user set on the command line
    written: set[str]  # and in YAML files
    output: Path  # where the run was made
    in_sweep: bool


@dataclass(frozen=True)
class ScoredSet:
    """Test images with their labels. Two are equal if their content is, wherever they lie."""

    fingerprint: str
    limit: float | None  # trainer.limit_test_batches
    name: str = field(compare=False)
    images: int = field(compare=False)

    @property
    def count(self) -> str:
        return f"{self.images:,}" if self.limit is None else f"a part of {self.images:,}"


@dataclass
class Run:
    """Weights on one test set. `config` and `facts` are those of the training, also where `command=test` scored them.

    Attributes:
        folder: where this test set's curves and examples lie.
        trained_on: the name of the training's datasets.
        trained_in: the training's folder or, where that is not known, the weights.
        at_home: whether the weights were trained on this test set's dataset alone.
        cost: the content of cost.json, with `shared` where other jobs may have used the device.
    """

    folder: Path
    config: StoredConfig
    facts: dict[str, Any]
    scores: dict[str, float]
    test_set: ScoredSet
    trained_on: str
    trained_in: Path
    at_home: bool = True
    retested: bool = False
    cost: dict[str, Any] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Any]:
        return self.config.settings

    def curves(self) -> dict[str, list[float]]:
        """The columns of curves.csv."""
        file = self.folder / CURVES_FILE
        rows = list(csv.DictReader(read_lines(file))) if file.is_file() else []
        return {name: [float(row[name]) for row in rows] for name in (rows[0] if rows else ())}

    def examples(self) -> list[dict[str, Any]]:
        file = self.folder / EXAMPLES_FILE
        return list(read_json(file)) if file.is_file() else []


def _test_sets(folder: RunFolder, config: StoredConfig) -> dict[str, dict[str, Any]]:
    """The `root`, `images` and `fingerprint` of each test set, by its name in the scores. A single one has no name."""
    facts = folder.read_facts()
    only = {"images": facts["images"]["test"], "fingerprint": facts["fingerprints"]["test"]}
    return facts.get("test_sets") or {"": only | {"root": config.settings["data.root"]}}


def _dataset_names(found: Sequence[tuple[RunFolder, StoredConfig]]) -> dict[str, str]:
    """By the fingerprint of its test images, a dataset's name: one for all its copies, and no other dataset's."""
    names: dict[str, str] = {}
    for folder, config in found:
        fogged = "data.beta" in config.settings and not config.settings.get("data.already_foggy")
        for own in _test_sets(folder, config).values():
            name = Path(own["root"]).name
            if own["fingerprint"] not in names or name in DATASETS:
                fog = f", β {config.settings['data.beta']}" if fogged else ""
                names[own["fingerprint"]] = DATASETS.get(name, name) + fog
    uses = Counter(names.values())
    return {fingerprint: name + f" #{fingerprint[:4]}" * (uses[name] > 1) for fingerprint, name in names.items()}


def _results(folder: RunFolder, config: StoredConfig, names: dict[str, str]) -> Iterator[Run]:
    """A folder's scores on each of its test sets, the main one first."""
    facts, scores, sets = folder.read_facts(), folder.read_scores(), _test_sets(folder, config)
    cost_file, limit = folder.path / COST_FILE, config.settings.get("trainer.limit_test_batches")
    cost = read_json(cost_file) | {"shared": config.in_sweep} if cost_file.is_file() else {}
    trained_on = " + ".join(names[own["fingerprint"]] for own in sets.values())
    for number, (name, own) in enumerate(sets.items()):
        prefix = f"test/{name}/" if name else "test/"
        here = {key: score for key, score in scores.items() if key.startswith("val/")}
        here |= {f"test/{key.removeprefix(prefix)}": score for key, score in scores.items() if key.startswith(prefix)}
        test_set = ScoredSet(own["fingerprint"], limit, names[own["fingerprint"]], own["images"])
        files = folder.path / "test" / name if number else folder.path
        yield Run(files, config, facts, here, test_set, trained_on, folder.path, len(sets) == 1, cost=cost)


def _weights_folder(weights: Path) -> Path:
    """The run folder that `checkpoint=` named. It may be gone, so only the path's form can tell."""
    if weights.suffix not in (".safetensors", ".ckpt", ".onnx"):
        return weights
    return weights.parent.parent if weights.parent.name == "checkpoints" else weights.parent


def _with_training(test: Run, training: Run | None) -> Run:
    """A result of `command=test` with the settings of its training, since its own config holds defaults for those."""
    weights = Path(test.settings["checkpoint"])
    home = _weights_folder(weights)
    changes = {key: value for key, value in test.settings.items() if key.startswith("inference.") and value is not None}
    changes |= {"allow_trained_images": True} if test.settings.get("allow_trained_images") else {}
    final = weights in (home, RunFolder(home).weights_file)
    if training is None:
        known = {key: test.settings[key] for key in ("task", "seed", "ablation")}
        known |= {"model.name": test.cost.get("network", test.settings["model.name"]), "weights": str(weights)}
        config = test.config._replace(settings=known | changes, given=set(changes), written=set())
        name = f"unknown ({(home if final else weights).name})"
        return replace(test, config=config, facts={}, trained_on=name, trained_in=weights, at_home=False)
    changes |= {} if final else {"weights": weights.name}
    changes = {key: value for key, value in changes.items() if value != training.settings.get(key)}
    validation = {} if changes else {key: own for key, own in training.scores.items() if key.startswith("val/")}
    return replace(
        training,
        folder=test.folder,
        config=training.config._replace(settings=training.settings | changes, given={*training.config.given, *changes}),
        scores=validation | test.scores,
        test_set=test.test_set,
        at_home=training.at_home and test.test_set == training.test_set,
        retested=True,
        cost=test.cost,
    )


def read_runs(folder: Path, read_config: Callable[[Path], StoredConfig | None]) -> list[Run]:
    """The results of the finished runs below a folder: trainings in the order in which they ended, then tests."""
    found = [(own, config) for own in RunFolder.reported_below(folder) if (config := read_config(own.path))]
    for own, _ in found:
        if not own.facts_file.is_file():
            raise UserError(f"{own.facts_file} is missing. Copy it with the rest of the run, or move that run away.")
    tested = (config.settings["checkpoint"] for _, config in found if config.settings["command"] == "test")
    homes = (RunFolder(path) for path in dict.fromkeys(_weights_folder(Path(weights)) for weights in tested))
    outside = [(own, config) for own in homes if own.finished and (config := read_config(own.path))]
    names = _dataset_names([*found, *outside])
    results = [run for own, config in found for run in _results(own, config, names)]
    trainings = [run for run in results if run.settings["command"] == "train"]
    # A test names its training by the path that it had then. The run may have moved since.
    by_path = {own.path: next(_results(own, config, names)) for own, config in outside}
    by_path |= {run.config.output: run for run in reversed(trainings)}
    by_path |= {run.trained_in: run for run in reversed(trainings)}

    def training_of(test: Run) -> Run | None:
        training = by_path.get(_weights_folder(Path(test.settings["checkpoint"])))
        # A test copies these keys from its training. If they differ, another run has taken that folder since.
        same = training and all(training.settings[key] == test.settings[key] for key in ("seed", "model.name"))
        return training if same else None

    return trainings + [_with_training(run, training_of(run)) for run in results if run.settings["command"] == "test"]
