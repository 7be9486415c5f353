"""The training curves, as `history.csv` and for whoever else listens."""

import csv
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import Logger

from faintsight.core.files import write_csv

WRITE_SECONDS = 15


class History(Logger):
    """One row per logged update. A resumed run keeps the rows up to its checkpoint.

    Args:
        path: the table; None on ranks that write nothing.
    """

    name = "history"
    version = 0

    def __init__(self, path: Path | None, resumed_step: int = 0) -> None:
        self.path = path
        self.listeners: list[Callable[[Mapping[str, float], int], None]] = []
        self.written = time.monotonic()
        self.rows: dict[int, dict[str, float]] = {}
        if path and path.exists():
            with path.open(encoding="utf-8", newline="") as stream:
                rows = {int(row.pop("step")): row for row in csv.DictReader(stream)}
            self.rows = {
                step: {k: float(v) for k, v in row.items() if v} for step, row in rows.items() if step <= resumed_step
            }
        self.latest = {key: value for row in self.rows.values() for key, value in row.items()}

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """They are in `config.yaml`."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.rows.setdefault(step or 0, {}).update(metrics)
        self.latest.update(metrics)
        for listener in self.listeners:
            listener(metrics, step or 0)
        if time.monotonic() - self.written > WRITE_SECONDS:
            self.save()

    def save(self) -> None:
        if self.path:
            keys = list(dict.fromkeys(key for row in self.rows.values() for key in row))
            write_csv(self.path, ["step", *keys], ([step, *map(row.get, keys)] for step, row in self.rows.items()))
        self.written = time.monotonic()

    def finalize(self, status: str) -> None:
        self.save()
