"""The tables, pictures and result files of a test split."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pytorch_lightning as pl

from faintsight.core.batches import Boxes
from faintsight.core.distributed import is_rank_zero
from faintsight.core.files import write_csv, write_json
from faintsight.datamodules.base import BaseDataModule
from faintsight.datamodules.fog.folder import FogSource
from faintsight.datamodules.infrared.folder import InfraredSource
from faintsight.lightning_modules.evaluation import EvaluationModule
from faintsight.metrics.detection import RECALLS, coco_truth
from faintsight.metrics.per_image import Results
from faintsight.models.predictor import Predictor
from faintsight.reporting import examples, fog, infrared, overlays
from faintsight.reporting.comparison.runs import COST_FILE, CURVES_FILE, EXAMPLES_FILE
from faintsight.reporting.cost import measure_cost
from faintsight.reporting.document import Document

PAIRS = 4
COST_FRAME = (256, 256)  # The infrared literature states its costs for frames of this size.


def score_and_illustrate(
    trainer: pl.Trainer,
    silent: pl.Trainer,
    module: EvaluationModule,
    data: BaseDataModule,
    document: Document,
    folder: Path,
) -> dict[str, float]:
    """Score every test split, and in fog the first one at each density of `data.curve`. Every rank calls this.

    Args:
        silent: a Trainer without loggers and callbacks, for the other densities.
    """
    if (limit := data.limits.get("test")) == 0:
        return {}
    trainer.test(module, datamodule=data, verbose=False)
    scores, results, curve, source = module.scores, module.results, dict[float, float](), data.main
    for beta in source.curve_densities() if isinstance(source, FogSource) else ():
        if source.settings.densities != (beta,):
            silent.test(module, data.evaluation_loader([source.at_density(beta)], "test", limit), verbose=False)
        there = scores if source.settings.densities == (beta,) else module.scores
        curve |= {beta: there["test/map50"]} if "test/map50" in there else {}
    if is_rank_zero():
        _illustrate(document, folder, module.predictor.to(trainer.strategy.root_device), data.sources, results)
        document.pictures += [fog.density_curve(curve)] if curve else []
    return scores | {f"test/map50_at_beta_{beta:g}": score for beta, score in curve.items()}


def _illustrate(
    document: Document,
    folder: Path,
    predictor: Predictor[Any],
    sources: Mapping[str, Any],
    results: Mapping[str, Results],
) -> None:
    """Add each dataset to a report. The first one's files go into `folder`, the others' into `test/<name>/`.

    The files hold all that a comparison of runs needs, so that it can be made without the weights and the datasets.
    """
    for number, (name, source) in enumerate(sources.items()):
        part, draw = Document(name), _illustrate_boxes if isinstance(source, FogSource) else _illustrate_frames
        draw(
            part,
            folder / "test" / name if number else folder,
            predictor,
            source,
            results[f"test/{name}" if number else "test"],
        )
        document.include(part, name if number else "")
    source = next(iter(sources.values()))
    image = source.load(min(source.splits["test"], key=lambda record: record.digest))[0]
    image = image if isinstance(source, FogSource) else cv2.resize(image.astype(np.float32), COST_FRAME)
    write_json(folder / COST_FILE, measure_cost(predictor, image))


def _illustrate_frames(
    document: Document, folder: Path, predictor: Predictor[Any], source: InfraredSource, results: Results
) -> None:
    def example(index: int) -> tuple[str, np.ndarray, np.ndarray, Any]:
        image, truth = source.load(source.splits["test"][index])
        return source.splits["test"][index].name, image, predictor(image).mask, truth

    document.pictures += infrared.curves(results) + infrared.best_and_worst(results, example)
    columns = {name.removeprefix("curve_"): results[name].tolist() for name in results if name.startswith("curve_")}
    thresholds = results["thresholds"].astype(float).round(6).tolist()
    write_csv(folder / CURVES_FILE, ["threshold", *columns], zip(thresholds, *columns.values(), strict=True))
    recorded = []
    for frame in examples.choose(source.splits["test"], lambda frame: min(frame.areas, default=0)):
        image, truth = source.load(frame)
        if isinstance(truth, Boxes):
            recorded.append(examples.located_example(frame, image, truth, predictor(image).mask))
        else:
            recorded.append(examples.mask_example(frame, image, truth, predictor(image).mask))
    write_json(folder / EXAMPLES_FILE, recorded, None)


def _illustrate_boxes(
    document: Document, folder: Path, predictor: Predictor[Any], source: FogSource, results: Results
) -> None:
    document.tables.append(fog.class_table(results, source.classes))
    document.pictures.append(fog.precision_recall(results, source.classes))
    pairs = []
    for scene in overlays.spread(source.splits["test"], PAIRS):
        names = {
            0.0: "as given" if source.settings.already_foggy else "clear",
            **({scene.beta: "foggy"} if scene.beta else {}),
        }
        images = {name: source.load(replace(scene, beta=beta))[0] for beta, name in names.items()}
        pairs.append((scene.truth, {name: (image, predictor(image)) for name, image in images.items()}))
    document.pictures.append(fog.pairs(pairs, source.classes))
    _write_coco_files(folder, source, results)
    precision = results["class_precision"][results["class_objects"] > 0]
    points = zip(RECALLS.round(2).tolist(), precision.mean(0).tolist(), strict=True) if len(precision) else ()
    write_csv(folder / CURVES_FILE, ["recall", "precision"], points)
    recorded = []
    for scene in examples.choose(source.splits["test"], lambda scene: int((~scene.truth.ignored).sum())):
        image, truth = source.load(scene)
        recorded.append(examples.box_example(scene, image, truth, predictor(image)))
    write_json(folder / EXAMPLES_FILE, recorded, None)


def _write_coco_files(folder: Path, source: FogSource, results: Results) -> None:
    """What was scored, so that any COCO evaluator can score it again."""
    scenes = source.splits["test"]
    ids = [scene.image_id for scene in scenes]
    numbers = [number for number in ids if number is not None]
    if len(set(numbers)) < len(scenes):
        numbers = list(range(1, len(scenes) + 1))
    scored = results["image_id"].tolist()
    truth = coco_truth({numbers[index]: scenes[index].truth for index in scored}, source.class_ids, source.classes)
    for image, index in zip(truth["images"], scored, strict=True):
        width, height = scenes[index].size or (0, 0)
        image.update(
            file_name=scenes[index].image.relative_to(source.settings.root).as_posix(), width=width, height=height
        )
    detections = [
        {"image_id": numbers[int(index)], "category_id": source.class_ids[int(label)], "bbox": box, "score": score}
        for index, *box, score, label in results["detections"].tolist()
    ]
    write_json(folder / "truth.json", truth, None)
    write_json(folder / "detections.json", detections, None)
