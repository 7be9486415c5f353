"""A dataset's statistics and a contact sheet, for `command=check`."""

from typing import Any

import numpy as np

from faintsight.datamodules.fog.folder import FogSource
from faintsight.datamodules.infrared.folder import InfraredSource
from faintsight.metrics.detection import SIZES
from faintsight.reporting import overlays, plots
from faintsight.reporting.document import Document, Table


def describe(document: Document, source: Any) -> None:
    (_describe_boxes if isinstance(source, FogSource) else _describe_masks)(document, source)


def _describe_masks(document: Document, source: InfraredSource) -> None:
    rows = []
    for split, frames in source.splits.items():
        areas = [area for frame in frames for area in frame.areas.tolist()]
        sizes = " / ".join(f"{area:.0f}" for area in np.percentile(areas, (0, 50, 100))) if areas else "–"
        rows.append(
            [
                split,
                *map(str, (len(frames), len(areas), sum(not len(f.areas) for f in frames))),
                sizes,
                source.origins[split],
            ]
        )
    document.tables.append(
        Table("Splits", ["split", "images", "targets", "empty", "pixels: min / median / max", "from"], rows)
    )
    frames = [frame for frames in source.splits.values() for frame in frames]
    sides = [area**0.5 for frame in frames for area in frame.areas.tolist()]
    document.pictures.append(
        plots.histogram("sizes", "Sizes of the targets.", sides, "square root of the area in pixels")
    )
    drawn = (
        (f.name, overlays.draw_targets(source.load(f)[0], f.targets, overlays.GREEN)) for f in overlays.spread(frames)
    )
    document.pictures.append(overlays.contact_sheet(drawn))


def _describe_boxes(document: Document, source: FogSource) -> None:
    rows, counts = [], []
    for split, scenes in source.splits.items():
        areas = np.array([area for scene in scenes for area in scene.truth.areas[~scene.truth.ignored]])
        sizes = " / ".join(str(((areas >= low) & (areas < high)).sum()) for low, high in SIZES.values())
        tallies = ((int(s.truth.ignored.sum()), int(s.truth.ignored.all()), s.clipped, s.dropped) for s in scenes)
        rows.append(
            [
                split,
                *map(str, (len(scenes), len(areas), sizes, *np.sum([(0, 0, 0, 0), *tallies], axis=0))),
                source.origins[split],
            ]
        )
        labels = [label for scene in scenes for label in scene.truth.labels[~scene.truth.ignored]]
        counts.append(np.bincount(np.array(labels, int), minlength=len(source.classes)))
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
    by_class = [[name, *map(str, own)] for name, *own in zip(source.classes, *counts, strict=True)]
    document.tables += [Table("Splits", header, rows), Table("Boxes by class", ["class", *source.splits], by_class)]
    scenes = [scene for scenes in source.splits.values() for scene in scenes]
    sides = [area**0.5 for scene in scenes for area in scene.truth.areas.tolist()]
    document.pictures.append(
        plots.histogram("sizes", "Sizes of the objects.", sides, "square root of the area in pixels")
    )
    document.pictures.append(
        overlays.contact_sheet((s.name, overlays.draw_truth(*source.load(s))) for s in overlays.spread(scenes))
    )
