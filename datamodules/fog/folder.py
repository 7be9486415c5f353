"""Colour images with boxes in COCO, Pascal VOC or YOLO form, fogged on the fly."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from faintsight.core.batches import Boxes
from faintsight.core.errors import UserError, log, suggest
from faintsight.core.images import pixel_hash, read_image, to_rgb
from faintsight.datamodules.cache import Expected
from faintsight.datamodules.fog.formats import read_annotations
from faintsight.datamodules.fog.records import Annotations, BoxRecord, clean_boxes, to_boxes
from faintsight.datamodules.fog.scattering import Prior, add_fog, fixed_generator
from faintsight.datamodules.manifest import Manifest
from faintsight.datamodules.source import Source, SourceSettings
from faintsight.datamodules.splits import comparable

Density = Annotated[float, Field(ge=0, le=1)]
PUBLISHED_DENSITIES = (0.005, 0.01, 0.02)


class FogSettings(SourceSettings):
    beta: Density | Literal["all"] = 0.02
    curve: list[Density] = []  # densities of the report's plot of mAP against fog
    prior: Prior = "ground"
    already_foggy: bool = False
    generate_fog: bool = False  # also where the dataset has foggy files
    drop_empty: bool = False
    classes: list[str] | None = None
    format: Literal["coco", "voc", "yolo"] | None = None

    @property
    def densities(self) -> tuple[float, ...]:
        return (0.0,) if self.already_foggy else PUBLISHED_DENSITIES if self.beta == "all" else (self.beta,)


def _each_once(records: list[BoxRecord], beta: float) -> list[BoxRecord]:
    return list({record.image: replace(record, beta=beta, twin_digest="") for record in records}.values())


class FogSource(Source[BoxRecord]):
    settings: FogSettings

    def __init__(self, settings: FogSettings) -> None:
        super().__init__(settings)
        self.declared = False
        self.labels: dict[str, int] = {}

    def annotations(self, faults: list[str]) -> Annotations:
        return read_annotations(self.settings.root, self.settings.format, faults)

    def discover(self, manifest: Manifest, faults: list[str]) -> list[BoxRecord]:
        self.layout, records, declared = self.annotations(faults)
        used = sorted({labelled.name for record in records for labelled in record.objects}, reverse=True)
        spellings = {comparable(name): name for name in reversed(self.settings.classes or list(declared or used))}
        # Sorted, so that the same boxes give the same labels in every format.
        self.classes = self.settings.classes or [spellings[key] for key in sorted(spellings)]
        if len(spellings) < len(self.classes):
            raise UserError(f"data.classes={self.classes} names a class twice. Remove one.")
        self.labels = {comparable(name): label for label, name in enumerate(self.classes)}
        ids = {comparable(name): number for name, number in (declared or {}).items()}
        numbered = self.labels.keys() <= ids.keys()
        self.class_ids = [ids[key] if numbered else label + 1 for key, label in self.labels.items()]
        self.declared = bool(declared or self.settings.classes)
        return records

    def select(self, records: list[BoxRecord]) -> list[BoxRecord]:
        ordered = sorted(records, key=lambda record: (record.image_id or 0, record.name))
        return [replace(record, beta=beta) for record in ordered for beta in self.settings.densities]

    def curve_densities(self) -> list[float]:
        return [] if self.settings.already_foggy else sorted(self.settings.curve)

    def at_density(self, beta: float) -> Self:
        """The same images, each once, in other fog."""
        other = copy.copy(self)
        other.splits = {split: _each_once(records, beta) for split, records in self.splits.items()}
        return other

    def pixels(self, path: Path) -> np.ndarray:
        return self.cache.get(path, lambda: to_rgb(read_image(path)))

    def distance(self, record: BoxRecord) -> np.ndarray | Prior:
        return self.settings.prior

    def foggy(self, record: BoxRecord, clear: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if record.beta in record.twins:
            return self.pixels(record.twins[record.beta])
        return add_fog(clear, record.beta, self.distance(record), rng) if record.beta else clear

    def arrays(self, record: BoxRecord) -> Iterator[Expected]:
        width, height = record.size or (0, 0)
        for path in filter(None, [record.image, record.twins.get(record.beta)]):
            yield path, (height, width, 3), "uint8"

    def measure_image(self, path: Path) -> list[Any]:
        """Its pixel hash, width and height."""
        image = self.pixels(path)
        return [pixel_hash(image), image.shape[1], image.shape[0]]

    def measure(self, records: Sequence[BoxRecord], manifest: Manifest) -> list[Any]:
        return manifest.read("colour images", [(record.image,) for record in records], self.measure_image)

    def inspect(self, record: BoxRecord, found: Any) -> None:
        if record.annotation is None:
            raise UserError(
                f"{record.image} has no label file. Add one (without objects if it shows none), or remove the image."
            )
        digest, width, height = found
        if record.size not in (None, (width, height)):
            raise UserError(
                f"{record.annotation} was made for {'x'.join(map(str, record.size or ()))} pixels, but {record.image} "
                f"is {width}x{height} when upright. Export the labels and the image at one size and rotation."
            )
        for labelled in record.objects:
            if comparable(labelled.name) not in self.labels:
                raise UserError(
                    f"{record.annotation} uses the unknown class {labelled.name}. "
                    f"{suggest(labelled.name, self.classes)}"
                )
        stated = np.array([labelled.box for labelled in record.objects], float).reshape(-1, 4)
        boxes, kept, clipped = clean_boxes(stated * ([width, height] * 2 if record.relative else 1), width, height)
        truth = to_boxes(record.objects, boxes, self.labels)
        record.truth, record.size = Boxes(*(part[kept] for part in truth)), (width, height)
        record.digest, record.clipped, record.dropped = digest, int(clipped.sum()), int((~kept).sum())

    def review(self) -> None:
        if self.settings.drop_empty:
            self.splits = {
                split: [s for s in records if not s.truth.ignored.all()] for split, records in self.splits.items()
            }
        records = {record.image: record for records in self.splits.values() for record in records}.values()
        if mended := [record for record in records if record.clipped or record.dropped]:
            clipped, dropped = sum(record.clipped for record in mended), sum(record.dropped for record in mended)
            log.warning(
                "Boxes clipped to the frame: %d. Dropped for having no area in it: %d. The first is of %s.",
                *(clipped, dropped, mended[0].image),
            )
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
        generated = any(record.beta and record.beta not in record.twins for record in self.splits[split])
        return super().fingerprint(split) + (f"-{self.settings.prior}" if generated else "")

    def load(self, record: BoxRecord) -> tuple[np.ndarray, Boxes]:
        return self.foggy(record, self.pixels(record.image), fixed_generator(record.image.stem)), record.truth


class FoggedCoco(FogSource):
    where_to_get = (
        "Download train2017.zip, val2017.zip and annotations_trainval2017.zip from https://cocodataset.org/#download "
        "and unpack them there, or give their folder as data.root=DIR."
    )
