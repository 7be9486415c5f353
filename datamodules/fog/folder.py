"""Colour images with boxes in COCO, Pascal VOC or YOLO form, fogged on the fly."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from faintsight.core.batches import Boxes
from faintsight.core.errors import UserError, log, suggest
from faintsight.core.images import pixel_hash, read_image, to_rgb
from faintsight.datamodules.fog.formats import read_annotations
from faintsight.datamodules.fog.scattering import Prior, add_fog, fixed_generator
from faintsight.datamodules.fog.scene import Annotations, Scene, clean_boxes, to_boxes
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


def _each_once(scenes: list[Scene], beta: float) -> list[Scene]:
    return list({scene.image: replace(scene, beta=beta, twin_digest="") for scene in scenes}.values())


class FogSource(Source[Scene]):
    settings: FogSettings

    def __init__(self, settings: FogSettings) -> None:
        super().__init__(settings)
        self.declared = False
        self.labels: dict[str, int] = {}

    def annotations(self, faults: list[str]) -> Annotations:
        return read_annotations(self.settings.root, self.settings.format, faults)

    def discover(self, faults: list[str]) -> list[Scene]:
        self.layout, scenes, declared = self.annotations(faults)
        used = sorted({labelled.name for scene in scenes for labelled in scene.objects}, reverse=True)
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
        return scenes

    def select(self, samples: list[Scene]) -> list[Scene]:
        ordered = sorted(samples, key=lambda scene: (scene.image_id or 0, scene.name))
        return [replace(scene, beta=beta) for scene in ordered for beta in self.settings.densities]

    def curve_densities(self) -> list[float]:
        return [] if self.settings.already_foggy else sorted(self.settings.curve)

    def at_density(self, beta: float) -> Self:
        """The same images, each once, in other fog."""
        other = copy.copy(self)
        other.splits = {split: _each_once(scenes, beta) for split, scenes in self.splits.items()}
        return other

    def pixels(self, path: Path) -> np.ndarray:
        return self.cache.get(path, lambda: to_rgb(read_image(path)))

    def distance(self, scene: Scene) -> np.ndarray | Prior:
        return self.settings.prior

    def foggy(self, scene: Scene, clear: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if scene.beta in scene.twins:
            return self.pixels(scene.twins[scene.beta])
        return add_fog(clear, scene.beta, self.distance(scene), rng) if scene.beta else clear

    def inspect(self, sample: Scene) -> None:
        if sample.annotation is None:
            raise UserError(
                f"{sample.image} has no label file. Add one (without objects if it shows none), or remove the image."
            )
        image = self.pixels(sample.image)
        height, width = image.shape[:2]
        if sample.size not in (None, (width, height)):
            raise UserError(
                f"{sample.annotation} was made for {'x'.join(map(str, sample.size or ()))} pixels, but {sample.image} "
                f"is {width}x{height} when upright. Export the labels and the image at one size and rotation."
            )
        for labelled in sample.objects:
            if comparable(labelled.name) not in self.labels:
                raise UserError(
                    f"{sample.annotation} uses the unknown class {labelled.name}. "
                    f"{suggest(labelled.name, self.classes)}"
                )
        stated = np.array([labelled.box for labelled in sample.objects], float).reshape(-1, 4)
        boxes, kept, clipped = clean_boxes(stated * ([width, height] * 2 if sample.relative else 1), width, height)
        truth = to_boxes(sample.objects, boxes, self.labels)
        sample.truth, sample.size = Boxes(*(part[kept] for part in truth)), (width, height)
        sample.digest, sample.clipped, sample.dropped = pixel_hash(image), int(clipped.sum()), int((~kept).sum())

    def review(self) -> None:
        if self.settings.drop_empty:
            self.splits = {
                split: [s for s in scenes if not s.truth.ignored.all()] for split, scenes in self.splits.items()
            }
        scenes = {scene.image: scene for scenes in self.splits.values() for scene in scenes}.values()
        if mended := [scene for scene in scenes if scene.clipped or scene.dropped]:
            clipped, dropped = sum(scene.clipped for scene in mended), sum(scene.dropped for scene in mended)
            log.warning(
                "Boxes clipped to the frame: %d. Dropped for having no area in it: %d. The first is of %s.",
                *(clipped, dropped, mended[0].image),
            )
        for split in ("train", "test"):
            if split in self.splits and all(scene.truth.ignored.all() for scene in self.splits[split]):
                raise UserError(
                    f"The {split} split of {self.settings.root} holds no box. Label some, or choose another split."
                )
        if "train" in self.splits and not self.declared:
            self._refuse_unseen_classes()

    def _refuse_unseen_classes(self) -> None:
        """Where no file declares the classes, one that only the test split has is most likely a typo."""
        seen = {
            label for split in ("train", "val") for scene in self.splits[split] for label in scene.truth.labels.tolist()
        }
        for scene in [] if "test" in self.drawn else self.splits.get("test", []):
            for name in (self.classes[label] for label in scene.truth.labels.tolist() if label not in seen):
                raise UserError(
                    f"{scene.annotation} uses the unknown class {name}, which no training image has. "
                    f"{suggest(name, (self.classes[label] for label in seen))} To keep it, list all in "
                    "data.classes=[...]."
                )

    def labels_digest(self, sample: Scene) -> bytes:
        return b"".join([*(part.tobytes() for part in sample.truth), f"{sample.beta}{sample.twin_digest}".encode()])

    def fingerprint(self, split: str) -> str:
        generated = any(scene.beta and scene.beta not in scene.twins for scene in self.splits[split])
        return super().fingerprint(split) + (f"-{self.settings.prior}" if generated else "")

    def digests(self, split: str) -> set[str]:
        return super().digests(split) | {scene.twin_digest for scene in self.splits[split] if scene.twin_digest}

    def load(self, sample: Scene) -> tuple[np.ndarray, Boxes]:
        return self.foggy(sample, self.pixels(sample.image), fixed_generator(sample.image.stem)), sample.truth


class FoggedCoco(FogSource):
    where_to_get = (
        "Download train2017.zip, val2017.zip and annotations_trainval2017.zip from https://cocodataset.org/#download "
        "and unpack them there, or give their folder as data.root=DIR."
    )
