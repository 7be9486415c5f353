"""Pairs that are library calls, timed inside their process. Each prints its seconds and its figures as JSON."""

import contextlib
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import plain
from faintsight.core.batches import Boxes, Detections
from faintsight.core.files import list_files
from faintsight.core.images import IMAGE_SUFFIXES, read_image
from faintsight.datamodules.infrared.demo import infrared_scene
from faintsight.datamodules.infrared.masks import read_mask
from faintsight.metrics.detection import DetectionMetrics, coco_truth
from faintsight.metrics.infrared import InfraredMetrics
from faintsight.models import create_model, load
from faintsight.models.weights import read_card
from faintsight.reporting.predictions import coco_results

Work = Callable[[], Any]


def curves(ours: bool, checkpoint: str, root: str) -> Work:
    """Pd and Fa at 22 thresholds, on a trained network's maps of SIRST's validation list."""
    names, model = Path(root, "idx_427/val.txt").read_text().split(), load(checkpoint)
    maps = [model(Path(root, f"images/{name}.png")).probabilities for name in names]
    masks = [read_mask(Path(root, f"masks/{name}_pixels0.png")) for name in names]

    def measure() -> list[float]:
        metric = InfraredMetrics()
        metric.update(range(len(maps)), maps, masks)
        return [*metric.compute()["curve_pd"], *metric.compute()["curve_fa"]]

    return measure if ours else lambda: plain.pd_fa(maps, masks, InfraredMetrics().thresholds)


def coco(ours: bool, images: int) -> Work:
    """Generated images with 7 objects and 100 detections each, in 80 classes."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    rng, truths, found = np.random.default_rng(0), [], []
    for _ in range(images):
        corners, sides, picks = rng.integers(0, 400, (7, 2)), rng.integers(20, 160, (7, 2)), rng.integers(0, 7, 100)
        boxes, labels = np.hstack([corners, corners + sides]).astype(float), rng.integers(0, 80, 7)
        truths.append(Boxes(boxes, labels, rng.random(7) < 0.02, sides.prod(1).astype(float)))
        guesses = np.where(rng.random(100) < 0.7, labels[picks], rng.integers(0, 80, 100))
        found.append(
            Detections((boxes[picks] + rng.uniform(-9, 9, (100, 4))).round(2), rng.random(100).round(3), guesses)
        )

    def measure() -> list[float]:
        metric = DetectionMetrics(80)
        metric.update(range(images), found, truths)
        return [metric.compute()[name].item() for name in ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")]

    if ours:
        return measure
    annotations = COCO()
    annotations.dataset = coco_truth(dict(enumerate(truths)), range(80), [str(label) for label in range(80)])
    results = [result for index, own in enumerate(found) for result in coco_results(own, range(80), image_id=index)]

    def reference() -> list[float]:
        annotations.createIndex()
        evaluation = COCOeval(annotations, annotations.loadRes(results), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        return list(evaluation.stats[:6])

    return reference


def segment(ours: bool, rival: str) -> Work:
    """From a 640×512 frame to its targets, ten times, with `shipped_fast` or with a rival."""
    frame = np.tile(infrared_scene(np.random.default_rng(0))[0], (8, 8))[:512, :640].copy()
    if ours or rival == "shipped":
        model: Any = load("shipped_fast" if ours else rival)
        once = lambda: model(frame).targets  # noqa: E731
    else:
        network = create_model(rival).network.to(plain.DEVICE, memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
        once = partial(plain.segment, network, frame)

    def predict() -> None:
        for _ in range(10):
            once()

    once()
    return predict


def detect(ours: bool, checkpoint: str, root: str, batch: int) -> Work:
    """Boxes for 96 decoded images, which ours is given `batch` at a time."""
    images = [read_image(path) for path in list_files(Path(root), IMAGE_SUFFIXES)[:96]]
    model: Any = load(checkpoint) if ours else plain.loaded(checkpoint)
    size = read_card(Path(checkpoint)).inference["size"]

    def predict() -> None:
        for start in range(0, len(images), batch if ours else 1):
            model.predict(images[start : start + batch]) if ours else plain.detect(model, images[start], size)

    predict()
    return predict


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        work = globals()[sys.argv[1]](*json.loads(sys.argv[2]))
        started = time.perf_counter()
        figures = work()
    print(json.dumps({"seconds": time.perf_counter() - started, "figures": figures}))
