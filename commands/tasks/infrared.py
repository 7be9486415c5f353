"""Infrared small targets: masks from single frames."""

from pathlib import Path
from typing import Any

import numpy as np

from faintsight.commands.tasks.base import Task, TrainHelper
from faintsight.commands.wiring.dispatch import Config
from faintsight.commands.wiring.scoring import Scorer
from faintsight.core.errors import UserError, log, suggest
from faintsight.core.files import write_csv
from faintsight.datamodules.base import DataSettings
from faintsight.datamodules.infrared.augment import AugmentSettings
from faintsight.datamodules.infrared.benchmarks import Irstd1k, Mfirst, Sirst
from faintsight.datamodules.infrared.demo import InfraredDemo
from faintsight.datamodules.infrared.folder import InfraredData
from faintsight.lightning_modules.infrared import InfraredTraining
from faintsight.metrics.infrared import InfraredMetrics
from faintsight.metrics.per_image import Results, scalars
from faintsight.models.card import Card
from faintsight.models.infrared.loss import DiceFocal
from faintsight.models.infrared.segmenter import Segmenter
from faintsight.reporting import infrared, overlays, plots
from faintsight.reporting.document import Document, Table

DATASETS = {"sirst": Sirst, "mfirst": Mfirst, "irstd1k": Irstd1k, "mfeu_demo": InfraredDemo}
THRESHOLDS = [step / 50 for step in range(1, 50)]
COMPILE_MODES = ("default", "reduce-overhead", "max-autotune")


class InfraredTask(Task):
    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg)
        if cfg["compile"] not in (None, False, *COMPILE_MODES):
            raise UserError(f"There is no compile={cfg['compile']}. {suggest(str(cfg['compile']), COMPILE_MODES)}")
        self.settings = DataSettings.parse(cfg["data"], "data")
        self.augment, self.loss = AugmentSettings.parse(cfg["augment"], "augment"), DiceFocal.parse(cfg["loss"], "loss")

    def data(self, card: Card | None = None) -> InfraredData:
        return DATASETS.get(self.settings.name, InfraredData)(self.settings, self.augment, self.cfg["seed"])

    def inference(self) -> dict[str, Any]:
        return {}

    def training(self, predictor: Segmenter, data: InfraredData, train_helper: TrainHelper) -> InfraredTraining:
        if self.cfg["compile"]:
            predictor.network.compile(
                mode=self.cfg["compile"], dynamic=False
            )  # In place, so the weights keep their names.
        return InfraredTraining(predictor, self.loss, self.optim, self.steps)

    def metric(self, predictor: Segmenter) -> InfraredMetrics:
        return InfraredMetrics(predictor.settings.threshold)

    def calibrate(self, predictor: Segmenter, data: InfraredData) -> dict[str, float]:
        """Take the threshold with the best IoU on the validation images or, without any, the training images."""
        given, split = self.cfg["inference"]["threshold"], "val" if data.splits["val"] else "train"
        limits = {"val": self.limits.limit_val_batches or None, "train": self.limits.limit_train_batches}
        metric = InfraredMetrics(given, THRESHOLDS if given is None else ())
        results = Scorer(predictor, metric, limits)(data, split)
        assert results is not None
        threshold = round(float(results["threshold"][0]), 6)
        if given is None:
            log.info("The best threshold on the %s split is %g.", split, threshold)
        predictor.settings = predictor.settings.model_copy(update={"threshold": threshold})
        seen = sorted(data.digests(split)) if given is None else []
        predictor.card = predictor.card.with_inference({"threshold": threshold}).model_copy(update={"trained_on": seen})
        return scalars(results, "val") if split == "val" else {}

    def illustrate(
        self,
        document: Document,
        folder: Path,
        predictor: Segmenter,
        data: InfraredData,
        results: Results,
        scores: dict[str, float],
    ) -> None:
        def example(index: int) -> tuple[str, np.ndarray, np.ndarray, np.ndarray]:
            image, truth = data.scoring_pair(data.splits["test"][index])
            return data.splits["test"][index].name, image, predictor(image).mask, truth

        document.pictures += infrared.curves(results) + infrared.best_and_worst(results, example)
        columns = {name.removeprefix("curve_"): results[name].tolist() for name in results if name.startswith("curve_")}
        thresholds = results["thresholds"].astype(float).round(6).tolist()
        write_csv(folder / "curves.csv", ["threshold", *columns], zip(thresholds, *columns.values(), strict=True))

    def describe(self, document: Document, data: InfraredData) -> None:
        rows = []
        for split, frames in data.splits.items():
            areas = [area for frame in frames for area in frame.areas.tolist()]
            sizes = " / ".join(f"{area:.0f}" for area in np.percentile(areas, (0, 50, 100))) if areas else "–"
            rows.append(
                [
                    split,
                    *map(str, (len(frames), len(areas), sum(not len(f.areas) for f in frames))),
                    sizes,
                    data.origins[split],
                ]
            )
        document.tables.append(
            Table("Splits", ["split", "images", "targets", "empty", "pixels: min / median / max", "from"], rows)
        )
        frames = [frame for frames in data.splits.values() for frame in frames]
        sides = [area**0.5 for frame in frames for area in frame.areas.tolist()]
        document.pictures.append(
            plots.histogram("sizes", "Sizes of the targets.", sides, "square root of the area in pixels")
        )
        drawn = (
            (f.name, overlays.draw_targets(data.scoring_pair(f)[0], f.targets, overlays.GREEN))
            for f in overlays.spread(frames)
        )
        document.pictures.append(overlays.contact_sheet(drawn))
