"""Finding the image that a label file or an annotation's file name means."""

from collections import defaultdict
from pathlib import Path, PurePosixPath

from faintsight.core.errors import UserError
from faintsight.core.files import list_files
from faintsight.core.images import IMAGE_SUFFIXES
from faintsight.datamodules.splits import comparable, split_of_folder

_IMAGE_FOLDERS = {"images", "image", "imgs", "img", "jpegimages"}
MASK_FOLDERS = {"segmentationclass", "segmentationobject", "masks"}


class ImageIndex:
    """The images below a root, by stem."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.by_stem: dict[str, list[Path]] = defaultdict(list)
        self.paths = [path for path in list_files(root, IMAGE_SUFFIXES) if path.parent.name.lower() not in MASK_FOLDERS]
        for path in self.paths:
            self.by_stem[comparable(path.stem)].append(path)

    def name(self, image: Path) -> str:
        relative = image.relative_to(self.root)
        return "/".join([*(part for part in relative.parts[:-1] if part.lower() not in _IMAGE_FOLDERS), relative.stem])

    def find(self, file_name: str, annotation: Path) -> Path | None:
        """The image with this stem. Of several, the one whose folders agree best with the annotation's."""
        stated = PurePosixPath(file_name.replace("\\", "/"))
        candidates = self.by_stem.get(comparable(stated.stem), [])
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        words = [*annotation.relative_to(self.root).parts[:-1], *stated.parts[:-1], *annotation.stem.split("_")]
        hints = {split_of_folder(word) or comparable(word) for word in words}

        def agreement(image: Path) -> tuple[int, int, bool]:
            folders = {split_of_folder(part) or comparable(part) for part in self.name(image).split("/")[:-1]}
            return len(folders & hints), -len(folders - hints), image.name == stated.name

        second, best = sorted(candidates, key=agreement)[-2:]
        if agreement(second) == agreement(best):
            raise UserError(f"{annotation} could describe {best} or {second}. Rename or remove one of them.")
        return best
