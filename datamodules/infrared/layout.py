"""Pairing infrared frames with their masks, however the folders are named."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from faintsight.core.errors import UserError, log, some
from faintsight.core.files import list_files
from faintsight.core.images import IMAGE_SUFFIXES
from faintsight.datamodules.infrared.masks import MASK_SUFFIX, without_mask_suffix
from faintsight.datamodules.records import Record
from faintsight.datamodules.splits import comparable, split_of_folder

_IMAGE_FOLDER = re.compile(r"(?:(.*)[_ -])?(?:images?|imgs?|frames?|jpegimages|org)", re.IGNORECASE)
_MASK_FOLDER = re.compile(
    r"(?:(.*?)[_ -])?(?:masks?|labels?|gts?|ground[_ -]?truths?|annotations?|segmentationclass)", re.IGNORECASE
)
_MFIRST_PAIR = re.compile(r"(training/\d+)_([12])", re.IGNORECASE)


@dataclass
class MaskRecord(Record):
    """An infrared frame and its mask."""

    mask: Path | None
    # Set once it was inspected:
    shape: tuple[int, ...] = ()  # height and width
    dtype: str = "uint8"
    targets: np.ndarray = field(default_factory=lambda: np.zeros((0, 4), int))  # xyxy
    areas: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    mask_digest: str = ""

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.image, self.mask) if self.mask else (self.image,)


def _classify(relative: Path) -> tuple[str, str]:
    """A file's role (`image`, `mask` or none that its folders tell) and its name without the role."""
    role, parts = "", []
    for folder in relative.parts[:-1]:
        mask, image = _MASK_FOLDER.fullmatch(folder), _IMAGE_FOLDER.fullmatch(folder)
        role = "mask" if mask else "image" if image else role
        named = mask or image
        # Of `test_org` the split is kept, and of `IRSTD1k_Img` nothing.
        if kept := (split_of_folder(named[1] or "") and named[1]) if named else folder:
            parts.append(kept)
    name = "/".join([*parts, relative.stem])
    if not role and (pair := _MFIRST_PAIR.fullmatch(name)):
        return ("image" if pair[2] == "1" else "mask"), pair[1]
    return ("mask" if role != "mask" and MASK_SUFFIX.search(name) else role), name


def find_frames(root: Path, faults: list[str]) -> list[MaskRecord]:
    """Every frame below `root`, with the mask of the same name where there is one."""
    files = [(*_classify(path.relative_to(root)), path) for path in list_files(root, IMAGE_SUFFIXES)]
    frames: dict[str, MaskRecord] = {}
    mask_names = {comparable(without_mask_suffix(name)) for role, name, _ in files if role == "mask"}
    has_image_folder = any(role == "image" for role, _, _ in files)
    for role, name, path in files:
        is_frame = role == "image" or (not role and (not has_image_folder or comparable(name) in mask_names))
        if is_frame and (first := frames.setdefault(comparable(name), MaskRecord(name, path, None))).image != path:
            faults.append(f"{first.image} and {path} would share one mask. Rename or remove one of them.")
    orphans = []
    for _, name, path in (file for file in files if file[0] == "mask"):
        frame = frames.get(comparable(name)) or frames.get(comparable(without_mask_suffix(name)))
        if frame is None:
            orphans.append(path)
        elif frame.mask:
            faults.append(f"{frame.mask} and {path} are both masks of {frame.image}. Remove one of them.")
        else:
            frame.mask = path
    if not any(frame.mask for frame in frames.values()):
        raise UserError(
            f"{root} holds no image with a mask. Put frames in images/ and masks of the same names in masks/, "
            "or set data.root to the folder that holds those two."
        )
    if orphans:
        log.warning("%d masks have no image and are not used: %s.", len(orphans), some(orphans))
    return list(frames.values())
