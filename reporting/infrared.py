"""The infrared part of a report."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from faintsight.metrics.per_image import Results
from faintsight.reporting import overlays, plots
from faintsight.reporting.document import Picture
from faintsight.reporting.examples import judged_targets

EXAMPLES = 4
TILE = (360, 288)  # width and height of a whole frame

# From an image's id to its name, pixels, predicted mask, and true mask or Boxes.
Example = Callable[[int], tuple[str, np.ndarray, np.ndarray, Any]]


def curves(results: Results) -> list[Picture]:
    span = f"over thresholds from {results['thresholds'][0]:.2f} to {results['thresholds'][-1]:.3f}"
    limits: dict[str, Any] = {"ylim": (0, 1.02), "marker": "o"}
    if "iou" not in results:
        line, text = {"": (results["curve_false_per_frame"], results["curve_pd"])}, f"Pd against false targets, {span}."
        return [plots.lines("pd_false", text, line, xlabel="false targets a frame", ylabel="Pd", **limits)]
    roc, pd = (1e6 * results["curve_fpr"], results["curve_tpr"]), (1e6 * results["curve_fa"], results["curve_pd"])
    return [
        plots.lines(
            "roc",
            f"Pixel ROC, {span}.",
            {"": roc},
            xlabel="false positive rate × 10⁶",
            ylabel="true positive rate",
            **limits,
        ),
        plots.lines("pd_fa", f"Pd against Fa, {span}.", {"": pd}, xlabel="Fa × 10⁶", ylabel="Pd", **limits),
    ]


def _by_errors(results: Results, example: Example) -> list[Picture]:
    ranked = sorted(zip(results["image_errors"].tolist(), results["image_id"].tolist(), strict=True))
    colours, pictures = {"found": overlays.GREEN, "false": overlays.RED, "missed": overlays.BLUE}, []
    for kind, chosen in (("best", ranked[:EXAMPLES]), ("worst", ranked[::-1][:EXAMPLES])):
        tiles = []
        for errors, image_id in chosen:
            name, image, predicted, truth = example(image_id)
            boxes, canvas = judged_targets(truth, predicted), overlays.stretched(image)
            for verdict, colour in colours.items():
                for left, top, right, bottom in boxes[verdict].round().astype(int).tolist():
                    cv2.rectangle(canvas, (left - 4, top - 4), (right + 3, bottom + 3), colour, 1 + len(canvas) // 600)
            tiles.append(overlays.caption(overlays.fitted(canvas, *TILE), f"{name}  errors: {errors:.0f}"))
        text = f"The {kind} test frames by missed and false targets. Green: found. Red: false. Blue: missed."
        pictures.append(overlays.sheet(kind, text, tiles, EXAMPLES))
    return pictures


def best_and_worst(results: Results, example: Example) -> list[Picture]:
    if "iou" not in results:
        return _by_errors(results, example)
    ranked = sorted(zip(results["image_iou"].tolist(), results["image_id"].tolist(), strict=True))
    pictures = []
    for kind, chosen in (("best", ranked[::-1][:EXAMPLES]), ("worst", ranked[:EXAMPLES])):
        tiles = []
        for iou, image_id in chosen:
            name, *arrays = example(image_id)
            tiles.append(np.hstack(overlays.magnified_comparison(*arrays, f"{name}  IoU {iou:.2f}")))  # type: ignore[call-arg,arg-type]
        text = f"The {kind} test images by IoU, with targets magnified. Green: hit. Red: false alarm. Blue: missed."
        pictures.append(overlays.sheet(kind, text, tiles, 2))
    return pictures
