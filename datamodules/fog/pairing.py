"""Finding the image that a label file or an annotation's file name means."""

import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from faintsight.core.errors import UserError
from faintsight.core.images import IMAGE_SUFFIXES
from faintsight.datamodules.fog.records import Annotations, BoxRecord, Labelled
from faintsight.datamodules.inventory import Inventory
from faintsight.datamodules.naming import comparable, is_label_folder, split_mentioned, split_named

Parsed = tuple[str, list[Labelled], tuple[int, ...] | None]  # the image's stated name, objects, width and height
NO_IMAGE = "describe an image that is not there"
IMAGE_FOLDERS = {"images", "image", "imgs", "img", "jpegimages"}
_MASK_FOLDERS = {"segmentationclass", "segmentationobject", "masks"}
_FEW = 8  # Namesakes beyond this are looked up by folder, so that a thousand sequences cost no more each than one.


def _word(folder: str) -> str:
    return split_named(folder) or comparable(folder)


class ImageIndex:
    """The images below a root, by stem."""

    def __init__(self, inventory: Inventory) -> None:
        self.inventory, self.root = inventory, inventory.root
        self.paths = [path for path in inventory.having(IMAGE_SUFFIXES) if not self._is_mask(path)]
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_folder: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for path in self.paths:
            self._by_stem[comparable(path.stem)].append(path)
        for stem, paths in self._by_stem.items():
            for path in paths if len(paths) > _FEW else ():
                for word in self._words(path):
                    self._by_folder[stem, word].append(path)

    def _is_mask(self, path: Path) -> bool:
        return any(folder.lower() in _MASK_FOLDERS for folder in self.inventory.folders(path)[-1:])

    def _words(self, image: Path) -> set[str]:
        return {_word(folder) for folder in self.inventory.folders(image) if folder.lower() not in IMAGE_FOLDERS}

    def _split(self, path: Path) -> str | None:
        return next(filter(None, map(split_named, self.inventory.folders(path))), None)

    def name(self, image: Path) -> str:
        """As lists and a run's `splits/` give it."""
        folders = (folder for folder in self.inventory.folders(image) if folder.lower() not in IMAGE_FOLDERS)
        return "/".join([*folders, image.stem])

    def among_labels(self, image: Path) -> bool:
        return any(map(is_label_folder, self.inventory.folders(image)))

    def find(self, file_name: str, annotation: Path) -> Path | None:
        """The image with this stem. Of several, the one that the name spells out, or whose folders agree best.

        An image in another split's folder than its label file is never meant.
        """
        stated = PurePosixPath(file_name.replace("\\", "/"))
        stem, split = comparable(stated.stem), self._split(annotation)
        candidates = self._by_stem.get(stem, [])
        if len(candidates) > 1:
            said = [*self.inventory.folders(annotation), *stated.parts[:-1], *annotation.stem.split("_")]
            hints = {*map(_word, said), split_mentioned(annotation.stem)}
            narrowed = (self._by_folder.get((stem, hint)) for hint in sorted(filter(None, hints)))
            candidates = min(filter(None, narrowed), key=len, default=candidates)
        candidates = [image for image in candidates if not split or self._split(image) in (None, split)]
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        spelt_out = os.path.normpath(annotation.parent / stated)

        def agreement(image: Path) -> tuple[int, ...]:
            words, is_named = self._words(image), image.name == stated.name
            return (
                os.path.normpath(image) == spelt_out,
                not self.among_labels(image),
                len(words & hints),
                is_named,
                -len(words - hints),
                image.suffix != ".npy",  # Ultralytics caches each image beside it.
            )

        second, best = sorted(candidates, key=agreement)[-2:]
        if agreement(second) == agreement(best):
            raise UserError(f"{annotation} could describe {best} or {second}. Rename or remove one of them.")
        return best


def read_each(
    layout: str, parse: Callable[[Path], Parsed | None], files: list[Path], images: ImageIndex, faults: list[str]
) -> Annotations:
    """Read a format with one file per image. `parse` gives None for a file of another kind."""
    found: dict[Path, tuple[Parsed, Path | None]] = {}
    for path in files:
        try:
            if parsed := parse(path):
                found[path] = parsed, images.find(path.name, path)
        except UserError as error:
            faults.append(str(error))
    records, spare, taken = [], [], {image for _, image in found.values()}
    for path, ((stated_name, objects, size), own_image) in found.items():
        # The stated name is often stale, so it counts only for an image that has no label file of its own name.
        image = own_image or images.find(stated_name, path)
        if image and (own_image or image not in taken):
            records.append(BoxRecord(images.name(image), image, path, objects, size))
        else:
            spare.append(path)
    return Annotations(layout, records, None, [(spare, NO_IMAGE)])
