"""Scoring a predictor on a split, and publishing the result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchmetrics import Metric

from faintsight.commands.wiring.dispatch import Config
from faintsight.commands.wiring.folders import METRICS_FILE, shown
from faintsight.core.errors import UserError, log
from faintsight.core.files import write_json
from faintsight.datamodules.base import SplitData
from faintsight.metrics.per_image import Results
from faintsight.models.card import Card
from faintsight.models.predictor import Predictor
from faintsight.reporting.document import Document, score_table
from faintsight.reporting.formats import print_table, write_page


@dataclass
class Scorer:
    """Scores whole images. Under several ranks, all of them must call it."""

    predictor: Predictor[Any]
    metric: Metric
    limits: dict[str, float | None]

    def __call__(self, data: SplitData[Any], split: str) -> Results | None:
        loader = data.scoring_loader(split, self.limits[split])
        if not len(loader):
            return None
        self.metric.reset()
        for batch in loader:
            self.metric.update(batch.ids, self.predictor.predict(batch.images), batch.truths)
        return dict(self.metric.compute())


def refuse_trained_images(card: Card, data: SplitData[Any], cfg: Config) -> None:
    trained = set(card.trained_on)
    seen = [sample for sample in data.splits["test"] if sample.digest in trained]
    if seen and not cfg["allow_trained_images"]:
        raise UserError(
            f"These weights were trained on {len(seen)} of the {len(data.splits['test'])} test images, such as "
            f"{seen[0].image}.\n"
            "Score them on other images, or set allow_trained_images=true to get the inflated figures."
        )


def data_facts(data: SplitData[Any]) -> dict[str, Any]:
    return {
        "images": {split: len(samples) for split, samples in data.splits.items()},
        "fingerprints": {split: data.fingerprint(split) for split in data.splits},
        "densities": sorted(
            {sample.beta for samples in data.splits.values() for sample in samples if hasattr(sample, "beta")}
        ),
    }


def publish(folder: Path, scores: dict[str, float], document: Document) -> None:
    """Write the report and then, as the sign of a finished run, its scores."""
    table = score_table(scores)
    document.tables.insert(0, table)
    page = write_page(document, folder)
    write_json(folder / METRICS_FILE, scores)
    print_table(table)
    log.info("Files:  %s\nReport: %s", shown(folder), shown(page))
