"""Detection in fog: boxes from colour images."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from faintsight.commands.tasks.base import Task, TrainHelper
from faintsight.commands.tasks.teachers import TeacherPlan
from faintsight.commands.wiring.dispatch import Config
from faintsight.commands.wiring.scoring import Scorer
from faintsight.core.files import write_json
from faintsight.datamodules.fog.cityscapes import Cityscapes
from faintsight.datamodules.fog.demo import FogDemo
from faintsight.datamodules.fog.folder import FogData, FoggedCoco, FogSettings
from faintsight.datamodules.fog.views import ViewSettings
from faintsight.lightning_modules.fog import FogTraining
from faintsight.metrics.detection import SIZES, DetectionMetrics, coco_truth
from faintsight.metrics.per_image import Results
from faintsight.models.card import Card
from faintsight.models.fog.detector import Detector
from faintsight.reporting import fog, overlays, plots
from faintsight.reporting.document import Document, Table

DATASETS = {"cityscapes": Cityscapes, "coco": FoggedCoco, "fog_demo": FogDemo}
DENSITY_KEY = "test/map50_at_beta_"
PAIRS = 4


class FogTask(Task):
    def __init__(self, cfg: Config) -> None:
        super().__init__(cfg)
        self.settings, self.views = (
            FogSettings.parse(cfg["data"], "data"),
            ViewSettings.parse(cfg["augment"], "augment"),
        )
        self.plan = TeacherPlan(cfg, self.settings)

    def data(self, card: Card | None = None) -> FogData:
        settings = self.settings.model_copy(update={"classes": card.classes}) if card else self.settings
        data = DATASETS.get(settings.name, FogData)(settings, self.views, self.cfg["seed"])
        data.wanted = self.plan.wanted
        return data

    def inference(self) -> dict[str, Any]:
        return {"size": self.views.size}

    def training(self, predictor: Detector, data: FogData, train_helper: TrainHelper) -> FogTraining:
        teachers = self.plan.teachers(predictor, train_helper)
        torch.manual_seed(self.cfg["seed"])  # D starts the same whether the teachers were trained or found.
        return FogTraining(predictor, teachers, self.plan.loss, self.plan.foggy_labels, self.optim, self.steps)

    def metric(self, predictor: Detector) -> DetectionMetrics:
        return DetectionMetrics(len(predictor.card.classes))

    def further_scores(self, scorer: Scorer, data: FogData, results: Results) -> dict[str, float]:
        scores = {}
        for beta in data.curve_densities():
            there = results if self.settings.densities == (beta,) else scorer(data.at_density(beta), "test")
            if there and there["map50"].isfinite():
                scores[f"{DENSITY_KEY}{beta:g}"] = there["map50"].item()
        return scores

    def illustrate(
        self,
        document: Document,
        folder: Path,
        predictor: Detector,
        data: FogData,
        results: Results,
        scores: dict[str, float],
    ) -> None:
        document.tables.append(fog.class_table(results, data.classes))
        document.pictures.append(fog.precision_recall(results, data.classes))
        if curve := {
            float(key.removeprefix(DENSITY_KEY)): value for key, value in scores.items() if key.startswith(DENSITY_KEY)
        }:
            document.pictures.append(fog.density_curve(curve))
        examples = []
        for scene in overlays.spread(data.splits["test"], PAIRS):
            names = {
                0.0: "as given" if self.settings.already_foggy else "clear",
                **({scene.beta: "foggy"} if scene.beta else {}),
            }
            images = {name: data.scoring_pair(replace(scene, beta=beta))[0] for beta, name in names.items()}
            examples.append((scene.truth, {name: (image, predictor(image)) for name, image in images.items()}))
        document.pictures.append(fog.pairs(examples, data.classes))
        _write_coco_files(folder, data, results)

    def describe(self, document: Document, data: FogData) -> None:
        rows, counts = [], []
        for split, scenes in data.splits.items():
            areas = np.array([area for scene in scenes for area in scene.truth.areas[~scene.truth.ignored]])
            sizes = " / ".join(str(((areas >= low) & (areas < high)).sum()) for low, high in SIZES.values())
            tallies = ((int(s.truth.ignored.sum()), int(s.truth.ignored.all()), s.clipped, s.dropped) for s in scenes)
            rows.append(
                [
                    split,
                    *map(str, (len(scenes), len(areas), sizes, *np.sum([(0, 0, 0, 0), *tallies], axis=0))),
                    data.origins[split],
                ]
            )
            labels = [label for scene in scenes for label in scene.truth.labels[~scene.truth.ignored]]
            counts.append(np.bincount(np.array(labels, int), minlength=len(data.classes)))
        header = [
            "split",
            "images",
            "boxes",
            "small / medium / large",
            "ignored",
            "empty",
            "clipped",
            "dropped",
            "from",
        ]
        by_class = [[name, *map(str, own)] for name, *own in zip(data.classes, *counts, strict=True)]
        document.tables += [Table("Splits", header, rows), Table("Boxes by class", ["class", *data.splits], by_class)]
        scenes = [scene for scenes in data.splits.values() for scene in scenes]
        sides = [area**0.5 for scene in scenes for area in scene.truth.areas.tolist()]
        document.pictures.append(
            plots.histogram("sizes", "Sizes of the objects.", sides, "square root of the area in pixels")
        )
        document.pictures.append(
            overlays.contact_sheet(
                (s.name, overlays.draw_truth(*data.scoring_pair(s))) for s in overlays.spread(scenes)
            )
        )


def _write_coco_files(folder: Path, data: FogData, results: Results) -> None:
    """What was scored, so that any COCO evaluator can score it again."""
    scenes = data.splits["test"]
    ids = [scene.image_id for scene in scenes]
    numbers = [number for number in ids if number is not None]
    if len(set(numbers)) < len(scenes):
        numbers = list(range(1, len(scenes) + 1))
    scored = results["image_id"].tolist()
    truth = coco_truth({numbers[index]: scenes[index].truth for index in scored}, data.class_ids, data.classes)
    for image, index in zip(truth["images"], scored, strict=True):
        width, height = scenes[index].size or (0, 0)
        image.update(
            file_name=scenes[index].image.relative_to(data.settings.root).as_posix(), width=width, height=height
        )
    detections = [
        {"image_id": numbers[int(index)], "category_id": data.class_ids[int(label)], "bbox": box, "score": score}
        for index, *box, score, label in results["detections"].tolist()
    ]
    write_json(folder / "truth.json", truth, None)
    write_json(folder / "detections.json", detections, None)
