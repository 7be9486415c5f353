"""The infrared part of a report."""

from collections.abc import Callable
from typing import Any

import numpy as np

from faintsight.metrics.per_image import Results
from faintsight.reporting import overlays, plots
from faintsight.reporting.document import Picture

EXAMPLES = 4

# From an image's id to its name, pixels, predicted mask and true mask.
Example = Callable[[int], tuple[str, np.ndarray, np.ndarray, np.ndarray]]


def curves(results: Results) -> list[Picture]:
    span = f"over thresholds from {results['thresholds'][0]:.2f} to {results['thresholds'][-1]:.3f}"
    roc, pd = (1e6 * results["curve_fpr"], results["curve_tpr"]), (1e6 * results["curve_fa"], results["curve_pd"])
    limits: dict[str, Any] = {"ylim": (0, 1.02), "marker": "o"}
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


def best_and_worst(results: Results, example: Example) -> list[Picture]:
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
