"""Colour images with boxes in any of the usual formats, fogged on the fly."""

import copy
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt

from faintsight.core.batches import Boxes
from faintsight.core.errors import UserError, suggest
from faintsight.core.files import read_json
from faintsight.core.images import read_image, rgb_hash, to_rgb
from faintsight.datamodules.cache import Expected
from faintsight.datamodules.fog.formats import read_annotations
from faintsight.datamodules.fog.records import (
    Annotations,
    BoxRecord,
    clean_boxes,
    stated_boxes,
    to_boxes,
    warn_of_mended_boxes,
)
from faintsight.datamodules.fog.scattering import Prior, add_fog, fixed_generator
from faintsight.datamodules.manifest import Manifest
from faintsight.datamodules.naming import comparable
from faintsight.datamodules.source import Source, SourceSettings

Density = Annotated[float, Field(ge=0, le=1)]
PUBLISHED_DENSITIES = (0.005, 0.01, 0.02)
FOGGED_FILE = "faintsight-fog.json"  # in a fogged copy: the pixel hash of each image's clear original


class FogSettings(SourceSettings):
    beta: Density | Literal["all"] = 0.02
    curve: list[Density] = []  # densities of the report's plot of mAP against fog
    prior: Prior = "ground"
    already_foggy: bool = False
    generate_fog: bool = False  # also where the dataset has foggy files
    drop_empty: bool = False
    classes: list[str] | None = None
    format: Literal["coco", "voc", "yolo", "cvat", "labelme"] | None = None
    stretch: bool = True  # of deep images; the detector's `inference.stretch`
    disk_cache_mb: NonNegativeInt = 8192

    @property
    def densities(self) -> tuple[float, ...]:
        return (0.0,) if self.already_foggy else PUBLISHED_DENSITIES if self.beta == "all" else (self.beta,)


def photo_digest(path: Path) -> str:
    return rgb_hash(read_image(path))


def _each_once(records: list[BoxRecord], beta: float) -> list[BoxRecord]:
    return list(
        {
            record.image: replace(record, beta=0.0 if record.original_digest else beta, twin_digest="")
            for record in records
        }.values()
    )


class FogSource(Source[BoxRecord]):
    settings: FogSettings

    def __init__(self, settings: FogSettings) -> None:
        super().__init__(settings)
        self.declared = False
        self.labels: dict[str, int] = {}

    def annotations(self, faults: list[str]) -> Annotations:
        return read_annotations(self.inventory, self.settings.format, faults)

    def discover(self, manifest: Manifest, faults: list[str]) -> list[BoxRecord]:
        found, rename = self.annotations(faults), self.settings.renamed
        self.layout, records = found.layout, found.records
        self.stated_classes = {*(found.classes or ()), *(own.name for record in records for own in record.objects)}
        declared = {new: number for old, number in (found.classes or {}).items() if (new := rename(old))}
        used = sorted(filter(None, map(rename, self.stated_classes)), reverse=True)
        names = [name for name in declared if name not in found.parents] or used
        spellings = {comparable(name): name for name in reversed(self.settings.classes or names)}
        # Sorted, so that the same boxes give the same labels in every format.
        self.classes = self.settings.classes or [spellings[key] for key in sorted(spellings)]
        if len(spellings) < len(self.classes):
            raise UserError(f"data.classes={self.classes} names a class twice. Remove one.")
        self.labels = {comparable(name): label for label, name in enumerate(self.classes)}
        ids = {comparable(name): number for name, number in declared.items()}
        numbered = self.labels.keys() <= ids.keys()
        self.class_ids = [ids[key] if numbered else label + 1 for key, label in self.labels.items()]
        self.declared = bool(declared or self.settings.classes)
        self._recall_originals(records)
        return records

    def _recall_originals(self, records: list[BoxRecord]) -> None:
        """The images of a fogged copy get no more fog, and count as the pictures that they were made from."""
        root, originals = self.settings.root, dict[Path, str]()
        below = [path for path in self.inventory.having({".json"}) if path.name == FOGGED_FILE]
        for path in (*below, *(folder / FOGGED_FILE for folder in root.resolve().parents)):
            if os.path.isfile(path):
                self.inventory.consulted.add(path)
                try:
                    named, folder = read_json(path)["originals"].items(), path.parent.resolve()
                except (KeyError, TypeError, AttributeError) as error:
                    raise UserError(f"{path} is damaged. Write the copy again with command=fog.") from error
                originals |= {folder / name: str(digest) for name, digest in named}
        if originals:
            real_root = root.resolve()
            for record in records:
                record.original_digest = originals.get(real_root / record.image.relative_to(root), "")
            if all(record.original_digest for record in records):
                self.settings = self.settings.model_copy(update={"already_foggy": True})

    def select(self, records: list[BoxRecord]) -> list[BoxRecord]:
        ordered = sorted(records, key=lambda record: (record.image_id or 0, record.name))
        densities = self.settings.densities
        return [replace(own, beta=beta) for own in ordered for beta in ((0.0,) if own.original_digest else densities)]

    def curve_densities(self) -> list[float]:
        return [] if self.settings.already_foggy else sorted(self.settings.curve)

    def at_density(self, beta: float) -> Self:
        """The same images, each once, in other fog."""
        other = copy.copy(self)
        other.splits = {split: _each_once(records, beta) for split, records in self.splits.items()}
        return other

    def pixels(self, path: Path) -> np.ndarray:
        return self.cache.get(path, lambda: to_rgb(read_image(path), self.settings.stretch))

    def distance_files(self, record: BoxRecord) -> tuple[Path, ...]:
        """What `distance` reads, where it is measured."""
        return ()

    def distance(self, record: BoxRecord) -> np.ndarray | Prior:
        return self.settings.prior

    def arrays(self, record: BoxRecord) -> Iterator[Expected]:
        width, height = record.size or (0, 0)
        for path in filter(None, [record.image, record.twins.get(record.beta)]):
            yield path, (height, width, 3), "uint8"

    def measure_image(self, path: Path) -> list[Any]:
        """Its pixel hash, width and height."""
        stored = read_image(path)
        image = self.cache.get(path, lambda: to_rgb(stored, self.settings.stretch))
        return [rgb_hash(image if stored.dtype == np.uint8 else stored), image.shape[1], image.shape[0]]

    def measure(self, records: Sequence[BoxRecord], manifest: Manifest) -> list[Any]:
        return manifest.read("colour images", [(record.image,) for record in records], self.measure_image)

    def inspect(self, record: BoxRecord, found: Any) -> None:
        digest, width, height = found
        objects, stated = stated_boxes(record, width, height, self.settings.renamed)
        for name in (own.name for own in objects if comparable(own.name) not in self.labels):
            raise UserError(
                f"{record.annotation} uses the unknown class {name}. {suggest(name, self.classes)} "
                f"data.rename='{{{name}: NAME}}' maps it to one of those, and data.rename='{{{name}: null}}' drops it."
            )
        boxes, kept, clipped = clean_boxes(stated, width, height)
        truth = to_boxes(objects, boxes, self.labels)
        record.truth, record.size = truth if kept.all() else Boxes(*(part[kept] for part in truth)), (width, height)
        record.digest, record.clipped, record.dropped = digest, sum(clipped.tolist()), kept.tolist().count(False)

    def review(self) -> None:
        if self.settings.drop_empty:
            for split in self.splits:
                self.drop(split, lambda record: bool(record.truth.ignored.all()), "show no object")
        warn_of_mended_boxes({record.image: record for records in self.splits.values() for record in records}.values())
        for split in ("train", "test"):
            if split in self.splits and all(record.truth.ignored.all() for record in self.splits[split]):
                raise UserError(
                    f"The {split} split of {self.settings.root} holds no box. Label some, or choose another split."
                )
        if "train" in self.splits and not self.declared:
            self._refuse_unseen_classes()

    def _refuse_unseen_classes(self) -> None:
        """Where no file declares the classes, one that only the test split has is most likely a typo."""
        seen = {
            label
            for split in ("train", "val")
            for record in self.splits[split]
            for label in record.truth.labels.tolist()
        }
        for record in [] if "test" in self.drawn else self.splits.get("test", []):
            for name in (self.classes[label] for label in record.truth.labels.tolist() if label not in seen):
                raise UserError(
                    f"{record.annotation} uses the unknown class {name}, which no training image has. "
                    f"{suggest(name, (self.classes[label] for label in seen))} To keep it, list all in "
                    "data.classes=[...]."
                )

    def labels_digest(self, record: BoxRecord) -> bytes:
        return b"".join([*(part.tobytes() for part in record.truth), f"{record.beta}{record.twin_digest}".encode()])

    def fingerprint(self, split: str) -> str:
        generated = any(record.generated_fog for record in self.splits[split])
        return super().fingerprint(split) + (f"-{self.settings.prior}" if generated else "")

    def load(self, record: BoxRecord) -> tuple[np.ndarray, Boxes]:
        image = self.pixels(record.twins.get(record.beta, record.image))
        if record.generated_fog:
            image = add_fog(image, record.beta, self.distance(record), fixed_generator(record.image.stem))
        return image, record.truth


class FoggedCoco(FogSource):
    has_groups = False
    where_to_get = (
        "Download train2017.zip, val2017.zip and annotations_trainval2017.zip from https://cocodataset.org/#download "
        "and unpack them there, or give their folder as data.root=DIR."
    )
