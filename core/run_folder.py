"""The one place that knows what a run folder holds. docs/config.md lists its files."""

import platform
import shutil
import subprocess
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from faintsight.core.errors import UserError
from faintsight.core.files import atomic, read_json, read_yaml, write_json, write_text

SplitNames = Mapping[str, Mapping[str, Sequence[str]]]  # image names by dataset and split; the main one is ""
RUN_FORMAT = 2  # `format_version` in config.yaml, which version 1 lacks
_PACKAGES = "torch torchvision pytorch-lightning torchmetrics hydra-core timm albumentations numpy".split()  # noqa: SIM905


class RunFolder:
    """The files of one training or test. Making this object writes nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_file = path / "config.yaml"
        self.facts_file = path / "run.json"
        self.history_file = path / "history.csv"
        self.weights_file = path / "model.safetensors"
        self.checkpoints = path / "checkpoints"
        self.checkpoint_file = self.checkpoints / "last.ckpt"
        self.teachers = path / "teachers"
        self.lock_file = path / ".lock"
        self.report_file = path / "report.html"
        self.scores_file = path / "metrics.json"

    @classmethod
    def holding(cls, path: Path) -> RunFolder | None:
        """The run that `path` is, or whose weights or checkpoint it is."""
        above = [path.parent.parent if path.parent.name == "checkpoints" else path.parent] if path.is_file() else []
        return next((run for run in map(cls, (path, *above)) if run.started), None)

    @classmethod
    def reported_below(cls, folder: Path) -> list[RunFolder]:
        """The finished runs at any depth, in the order in which they ended. Teachers have no report."""
        runs = (cls(path.parent) for path in folder.rglob(cls(folder).scores_file.name))
        reported = (run for run in runs if run.started and run.report_file.exists())
        return sorted(reported, key=lambda run: run.scores_file.stat().st_mtime)

    @property
    def started(self) -> bool:
        return self.config_file.is_file()

    @property
    def finished(self) -> bool:
        return self.scores_file.exists()

    @contextmanager
    def locked(self, wait: bool = False) -> Iterator[None]:
        """Keep other processes out, and clear what a killed one left half written. A kill frees the lock."""
        from filelock import FileLock, Timeout

        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.lock_file).acquire(timeout=-1 if wait else 0)
        except Timeout as error:
            raise UserError(f"Another process is training in {self.path}. Wait for it, or stop it.") from error
        with lock:
            for leftover in (*self.path.glob(".partial-*"), *self.path.glob("*/.partial-*")):
                leftover.unlink()
            yield

    def begin(
        self, config: Mapping[str, Any], start: Path | None, splits: SplitNames, facts: Mapping[str, Any]
    ) -> None:
        """Record a new training. `start` is copied, so that the run that it fine-tunes may move."""
        self.write_config(config)
        if start:
            with atomic(self.checkpoints / f"start{start.suffix}") as partial:
                shutil.copyfile(start, partial)
        self.write_environment()
        for dataset, own in splits.items():
            for split, names in own.items():
                write_text(self.path / "splits" / dataset / f"{split}.txt", "".join(f"{name}\n" for name in names))
        self.add_facts({**facts, "id": uuid.uuid4().hex[:12]})

    def read_config(self) -> Any:
        return read_yaml(self.config_file)

    def write_config(self, config: Mapping[str, Any]) -> None:
        stored = {"format_version": RUN_FORMAT, **config, "output": str(self.path)}
        write_text(self.config_file, yaml.safe_dump(stored, sort_keys=False, allow_unicode=True))

    def write_environment(self) -> None:
        import torch

        environment = {
            "python": platform.python_version(),
            "packages": {name: version(name) for name in _PACKAGES},
            "platform": platform.platform(),
            "cpu": {"instructions": torch.backends.cpu.get_cpu_capability(), "threads": torch.get_num_threads()},
            "gpus": [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
            if torch.cuda.is_initialized()
            else [],
            "git_commit": _commit(),
        }
        write_json(self.path / "environment.json", environment)

    def read_facts(self) -> dict[str, Any]:
        """Image counts, data fingerprints, the W&B id and the updates made; nothing before the run is set up."""
        return dict(read_json(self.facts_file)) if self.facts_file.exists() else {}

    def add_facts(self, facts: Mapping[str, Any]) -> None:
        write_json(self.facts_file, self.read_facts() | dict(facts))

    def read_splits(self) -> dict[str, dict[str, list[str]]]:
        names: dict[str, dict[str, list[str]]] = {}
        for path in (self.path / "splits").rglob("*.txt") if self.facts_file.exists() else ():
            dataset = "".join(path.relative_to(self.path / "splits").parts[:-1])
            text = path.read_text(encoding="utf-8", errors="surrogateescape")
            names.setdefault(dataset, {})[path.stem] = text.split("\n")[:-1]
        return names

    @property
    def starting_weights(self) -> Path | None:
        """An unfinished fine-tuning's copy of the weights that it starts from."""
        return next(self.checkpoints.glob("start.*"), None)

    def read_scores(self) -> dict[str, float]:
        return dict(read_json(self.scores_file))

    def finish(self, scores: Mapping[str, float]) -> None:
        """Write the scores, which are the sign of a finished run. Everything else must be written by now."""
        write_json(self.scores_file, scores)
        if self.starting_weights:
            self.starting_weights.unlink()

    def reopen(self) -> None:
        """Make a finished run unfinished, to train it on. Its weights and scores are kept in `earlier/<updates>/`."""
        earlier = RunFolder(self.path / "earlier" / str(self.read_facts()["updates"]))
        with atomic(earlier.weights_file) as partial:
            shutil.copyfile(self.weights_file, partial)
        self.scores_file.replace(earlier.scores_file)


def _commit() -> str | None:
    root = Path(__file__).parents[1]
    if not (root / ".git").exists():
        return None
    described = subprocess.run(
        "git describe --always --dirty --abbrev=40", shell=True, cwd=root, capture_output=True, text=True, check=False
    )
    return described.stdout.strip() or None
