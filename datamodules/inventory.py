"""The files below a dataset's root, and why any image or label file among them is not used."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from faintsight.core.files import list_files
from faintsight.core.frames import VIDEO_SUFFIXES
from faintsight.core.images import IMAGE_SUFFIXES

LABEL_SUFFIXES = frozenset({".xml", ".json", ".txt", ".csv"})
_UNREAD_SUFFIXES = VIDEO_SUFFIXES | {".gif", ".heic", ".avif", ".dng", ".exr", ".raw", ".seq", ".npz", ".mat", ".jfif"}


class Inventory:
    """One listing of a root. A reason completes the sentence "Left out 3 of the files, which ...".

    Attributes:
        consulted: the lists, class names and other files that were read but belong to no one image.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = list_files(root)
        self.consulted: set[Path] = set()
        self._suffixes = [path.suffix.lower() for path in self.files]
        self._reasons: dict[Path, str] = {}

    def having(self, suffixes: Collection[str]) -> list[Path]:
        """The files with one of these lower-case suffixes."""
        return [path for path, suffix in zip(self.files, self._suffixes, strict=True) if suffix in suffixes]

    def folders(self, path: Path) -> tuple[str, ...]:
        """The folders between the root and a file."""
        return path.parts[len(self.root.parts) : -1]

    def leave_out(self, paths: Iterable[Path], reason: str) -> None:
        """Note why these files are not used. A file's first reason stands."""
        for path in paths:
            self._reasons.setdefault(path, reason)

    def left_out(self, used: Collection[Path]) -> dict[str, list[Path]]:
        """By reason, every image and label file that is neither `used` nor consulted."""
        usual = dict.fromkeys(IMAGE_SUFFIXES, "no label file describes")
        usual |= dict.fromkeys(LABEL_SUFFIXES, "hold no labels of any image, in the format that was read")
        usual |= dict.fromkeys(_UNREAD_SUFFIXES, "are of a type that datasets cannot hold")
        found = defaultdict(list)
        for path in self.having(usual):
            if not (path in used or path in self.consulted or path.name.lower().startswith(("readme.", "license."))):
                found[self._reasons.get(path) or usual[path.suffix.lower()]].append(path)
        return dict(found)
