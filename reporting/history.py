"""The training curves, as `history.csv`."""

import csv
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import Logger

from faintsight.core.files import write_csv

WRITE_SECONDS = 15


class History(Logger):
    """One row per logged update. A resumed run keeps the rows up to its checkpoint, which CSVLogger would delete.

    Args:
        path: the table; None on ranks that write nothing.
        updates: gives the number of updates so far. Lightning's own step lags behind it, or counts batches.
    """

    name = "history"
    version = 0

    def __init__(self, path: Path | None, updates: Callable[[], int], resumed_at: int = 0) -> None:
        self.path, self.updates = path, updates
        self.written = time.monotonic()
        self.rows: dict[int, dict[str, float]] = {}
        if path and path.exists():
            with path.open(encoding="utf-8", newline="") as stream:
                rows = {int(row.pop("step")): row for row in csv.DictReader(stream)}
            kept = {step: row for step, row in rows.items() if step <= resumed_at}
            self.rows = {step: {key: float(cell) for key, cell in row.items() if cell} for step, row in kept.items()}

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """They are in `config.yaml`."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        row = self.rows.setdefault(self.updates(), {})
        row.update({key: float(value) for key, value in metrics.items() if key != "epoch" or key not in row})
        if time.monotonic() - self.written > WRITE_SECONDS:
            self.save()

    def save(self) -> None:
        if self.path:
            keys = list(dict.fromkeys(key for row in self.rows.values() for key in row))
            write_csv(self.path, ["step", *keys], ([step, *map(row.get, keys)] for step, row in self.rows.items()))
        self.written = time.monotonic()

    def finalize(self, status: str) -> None:
        self.save()
