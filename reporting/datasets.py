"""A dataset's statistics and a contact sheet, for `command=check`."""

from collections import Counter
from pathlib import Path

import numpy as np

from faintsight.core.files import write_csv, write_json
from faintsight.datamodules.base import BaseDataModule
from faintsight.datamodules.fog.folder import FogSource
from faintsight.datamodules.infrared.folder import InfraredSource
from faintsight.metrics.detection import SIZES
from faintsight.reporting import overlays, plots
from faintsight.reporting.document import Document, Table


def check_report(data: BaseDataModule) -> Document:
    """Of the sources that were read, with or without faults."""
    document = Document(f"Check of {data.main.settings.root}")
    for name, source in data.sources.items():
        if not any(source.splits.values()):
            continue
        digests = {record.key: record.digest for records in source.splits.values() for record in records}
        repeats, part, left_out = len(digests) - len(set(digests.values())), Document(name), source.left_out()
        document.summary += (
            f"Layout: {source.layout}. Duplicates across splits: {source.shared}. Within a split: {repeats}. "
            f"Files left out: {sum(map(len, left_out.values()))}. "
        )
        (_describe_boxes if isinstance(source, FogSource) else _describe_frames)(part, source)
        if left_out:
            rows = [
                [why, str(len(own)), str(own[0].relative_to(source.settings.root))] for why, own in left_out.items()
            ]
            part.tables.append(Table("Left out", ["files that", "count", "such as"], rows))
        document.include(part, "" if source is data.main else name)
    return document


def write_accounts(data: BaseDataModule, folder: Path) -> None:
    """Write the images by split and objects by class to `summary.json`, and each unused file to `left_out.csv`."""
    images, objects, left_out = Counter[str](), Counter[str](), []
    for source in (source for source in data.sources.values() if source.splits):
        objects.update(dict.fromkeys(source.classes or ["target"], 0))
        for split, records in source.splits.items():
            distinct = {record.key: record for record in records}.values()  # Several densities repeat an image.
            images[split] += len(distinct)
            for record in distinct:
                if isinstance(source, FogSource):
                    objects.update(source.classes[label] for label in record.truth.labels[~record.truth.ignored])
                else:
                    objects["target"] += len(record.areas)
        left_out += [(str(path), reason) for reason, paths in source.left_out().items() for path in paths]
    write_json(folder / "summary.json", {"images": images, "objects": objects})
    write_csv(folder / "left_out.csv", ["file", "reason"], left_out)


def _describe_frames(document: Document, source: InfraredSource) -> None:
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
    header = ["split", "images", "targets", "empty", f"{'' if source.has_masks else 'box '}pixels: min / median / max"]
    document.tables.append(Table("Splits", [*header, "from"], rows))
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
