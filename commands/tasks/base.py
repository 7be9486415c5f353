"""What a task must be able to tell the commands."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchmetrics import Metric

from faintsight.commands.wiring.config import required
from faintsight.commands.wiring.dispatch import Config
from faintsight.commands.wiring.scoring import Scorer
from faintsight.commands.wiring.trainer import limits, step_settings
from faintsight.core.errors import UserError
from faintsight.lightning_modules.optimisers import OptimSettings
from faintsight.lightning_modules.training import Training
from faintsight.metrics.per_image import Results
from faintsight.models.card import Card
from faintsight.models.predictor import Predictor
from faintsight.reporting.document import Document

# Trains the helper network that a named config describes, unless that was done, and gives its folder.
TrainHelper = Callable[[str, Config], Path]


class Task(ABC):
    """Made from a config, whose settings it checks at once."""

    def __init__(self, cfg: Config) -> None:
        self.cfg = cfg
        required(cfg, "data.root", "DIR")
        if not isinstance(cfg["seed"], int) or not 0 <= cfg["seed"] < 1 << 32:
            raise UserError(f"seed={cfg['seed']} is not valid. Give a whole number from 0 to {(1 << 32) - 1}.")
        self.optim, self.steps, self.limits = (
            OptimSettings.parse(cfg["optim"], "optim"),
            step_settings(cfg),
            limits(cfg),
        )

    def scorer(self, predictor: Predictor[Any]) -> Scorer:
        return Scorer(
            predictor,
            self.metric(predictor),
            {"val": self.limits.limit_val_batches, "test": self.limits.limit_test_batches},
        )

    @abstractmethod
    def data(self, card: Card | None = None) -> Any:
        """The DataModule, not yet read; with the classes of `card` if trained weights will meet it."""

    @abstractmethod
    def inference(self) -> dict[str, Any]:
        """The prediction settings that follow from how the network is trained."""

    @abstractmethod
    def training(self, predictor: Any, data: Any, train_helper: TrainHelper) -> Training: ...

    @abstractmethod
    def metric(self, predictor: Any) -> Metric: ...

    def calibrate(self, predictor: Any, data: Any) -> dict[str, float]:
        """In place of training, for a model without weights: set it up, and give its validation scores."""
        raise UserError(f"model={predictor.card.network} has no weights to train. Give it at least one parameter.")

    def further_scores(self, scorer: Scorer, data: Any, results: Results) -> dict[str, float]:
        """Scores beyond the test split's own. Every rank calls this."""
        return {}

    @abstractmethod
    def illustrate(
        self, document: Document, folder: Path, predictor: Any, data: Any, results: Results, scores: dict[str, float]
    ) -> None:
        """Add the test split's tables and pictures to a report, and write the task's own result files."""

    @abstractmethod
    def describe(self, document: Document, data: Any) -> None:
        """Add a dataset's statistics and a contact sheet."""
