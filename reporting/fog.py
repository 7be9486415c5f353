"""The detection part of a report."""

from collections.abc import Mapping, Sequence

import numpy as np

from faintsight.core.batches import Boxes, Detections
from faintsight.metrics.detection import RECALLS
from faintsight.metrics.per_image import Results
from faintsight.reporting import overlays, plots
from faintsight.reporting.document import SCORES, Picture, Table, format_score

CURVES = 10


def class_table(results: Results, classes: Sequence[str]) -> Table:
    names = [name for name in SCORES if f"class_{name}" in results]
    rows = [
        [name, str(count), *(format_score(score, results[f"class_{score}"][label].item()) for score in names)]
        for label, (name, count) in enumerate(zip(classes, results["class_objects"].tolist(), strict=True))
        if count
    ]
    note = "Small is under 32² pixels of the original image, large over 96². A dash: no such object."
    return Table("Test scores by class", ["class", "objects", *(SCORES[name].title for name in names)], rows, note)


def precision_recall(results: Results, classes: Sequence[str]) -> Picture:
    commonest = [label for label in np.argsort(-results["class_objects"])[:CURVES] if results["class_objects"][label]]
    series = {classes[label]: (RECALLS, results["class_precision"][label]) for label in commonest}
    text = "Precision against recall at IoU 0.5, for the commonest classes."
    return plots.lines(
        "precision_recall", text, series, xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02)
    )


def density_curve(by_density: Mapping[float, float]) -> Picture:
    series = {"": tuple(zip(*sorted(by_density.items()), strict=True))}
    text = "Test mAP50 against the fog's density. 0 is the clear image."
    return plots.lines("density", text, series, "o", xlabel="β (1/m)", ylabel="mAP50", ylim=(0, None))  # type: ignore[arg-type]


def pairs(
    examples: Sequence[tuple[Boxes, Mapping[str, tuple[np.ndarray, Detections]]]], classes: Sequence[str]
) -> Picture:
    """For each image its labels, then each named view with the detections on it."""
    tiles = []
    for truth, views in examples:
        drawn = {"labels": overlays.draw_truth(next(iter(views.values()))[0], truth)}
        drawn |= {name: overlays.draw_detections(image, found, classes) for name, (image, found) in views.items()}
        tiles += [overlays.caption(overlays.fitted(picture, 560, 330), name) for name, picture in drawn.items()]
    text = (
        f"Test images with their labels (grey: ignored), and the detections that score at least {overlays.SHOWN_SCORE}."
    )
    return overlays.sheet("pairs", text, tiles, len(tiles) // len(examples))
