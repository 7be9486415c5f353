"""Pairing infrared frames with their masks, however the folders are named."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from faintsight.core.frames import VIDEO_SUFFIXES
from faintsight.core.images import IMAGE_SUFFIXES
from faintsight.datamodules.infrared.labels import FrameRecord
from faintsight.datamodules.inventory import Inventory
from faintsight.datamodules.naming import MASK_SUFFIX, comparable, split_named, split_of_folders

_IMAGE_FOLDER = re.compile(r"(?:(.*)[_ -])?(?:images?|imgs?|frames?|jpegimages|org)", re.IGNORECASE)
_MASK_FOLDER = re.compile(
    r"(?:(.*?)[_ -])?(?:masks?|labels?|gts?|ground[_ -]?truths?|annotations?|segmentationclass)", re.IGNORECASE
)
_SPLIT_LAST = re.compile(r"(.+)[_ -](\w+)")
_MFIRST_PAIR = re.compile(r"(training/\d+)_([12])", re.IGNORECASE)


@dataclass
class MaskRecord(FrameRecord):
    """An infrared frame and its mask."""

    mask: Path | None

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.image, self.mask) if self.mask else (self.image,)


class _File(NamedTuple):
    path: Path
    role: str  # `image`, `mask`, or none that its path tells
    name: str  # its path without the role
    split: str | None


def _classify(path: Path, folders: tuple[str, ...]) -> _File:
    role, parts, split = "", [], split_of_folders(folders)
    for folder in folders:
        turned = _SPLIT_LAST.fullmatch(folder)  # `masks_test` is read as `test_masks`.
        spelling = f"{turned[2]}_{turned[1]}" if turned and split_named(turned[2]) else folder
        mask, image = _MASK_FOLDER.fullmatch(spelling), _IMAGE_FOLDER.fullmatch(spelling)
        role = "mask" if mask else "image" if image else role
        named = mask or image
        # Of `test_org` the split is kept, and of `IRSTD1k_Img` nothing.
        if kept := (split_named(named[1] or "") and named[1]) if named else folder:
            parts.append(kept)
    name = "/".join([*parts, path.stem])
    if not role and (pair := _MFIRST_PAIR.fullmatch(name)):
        return _File(path, "image" if pair[2] == "1" else "mask", pair[1], split)
    return _File(path, "mask" if MASK_SUFFIX.search(name) else role, name, split)


def _pair(frames: list[_File], masks: list[_File], by_stem: bool, faults: list[str]) -> dict[Path, Path]:
    """Masks by frame. They share a name or, with `by_stem`, its last part, and their folders name no other split."""

    def key(name: str) -> str:
        return comparable(name.rpartition("/")[2] if by_stem else name)

    named, pairs = defaultdict(list), dict[Path, Path]()
    for frame in frames:
        named[key(frame.name)].append(frame)
    for mask in masks:
        found = named.get(key(mask.name)) or named.get(key(MASK_SUFFIX.sub("", mask.name)), [])
        found = [frame for frame in found if frame.split == mask.split or None in (frame.split, mask.split)]
        if len(found) > 1:
            faults.append(f"{found[0].path} and {found[1].path} would share one mask. Rename or remove one of them.")
        if found and (other := pairs.setdefault(found[0].path, mask.path)) != mask.path:
            faults.append(f"{other} and {mask.path} are both masks of {found[0].path}. Remove one of them.")
    return pairs


def find_frames(inventory: Inventory, faults: list[str]) -> list[MaskRecord]:
    """Every frame below the root, with the mask or LabelMe file of the same name where there is one.

    Videos count only where no image has a mask. If no video has one either, the list is empty.
    """
    frames = _paired(inventory, IMAGE_SUFFIXES, faults)
    if not frames and inventory.having(VIDEO_SUFFIXES):
        return _paired(inventory, IMAGE_SUFFIXES | VIDEO_SUFFIXES, faults)
    return frames


def _paired(inventory: Inventory, suffixes: frozenset[str], faults: list[str]) -> list[MaskRecord]:
    files = [_classify(path, inventory.folders(path)) for path in inventory.having(suffixes)]
    masks = [file for file in files if file.role == "mask"]
    mask_names = {comparable(MASK_SUFFIX.sub("", mask.name)) for mask in masks}
    has_image_folder = any(file.role == "image" for file in files)
    frames = [
        file
        for file in files
        if file.role == "image" or (not file.role and (not has_image_folder or comparable(file.name) in mask_names))
    ]
    pairs = _pair(frames, masks, False, faults)
    if len(pairs) < len(frames):
        paths = (path for path in inventory.having({".json"}) if path.is_file() and b'"shapes"' in path.read_bytes())
        drawings = [_classify(path, inventory.folders(path)) for path in paths]
        pairs = _pair(frames, drawings, False, faults) | pairs
        if not pairs and len({frame.path.stem for frame in frames}) == len(frames):
            pairs = _pair(frames, masks or drawings, True, faults)
    if not pairs:
        return []
    inventory.leave_out({mask.path for mask in masks}.difference(pairs.values()), "are masks without an image")
    names = Counter(frame.name for frame in frames)
    return [  # Namesakes lie in folders such as `IR_train_img` and `IR_test_img`.
        MaskRecord(own.name if names[own.name] == 1 else f"{own.split}/{own.name}", own.path, pairs.get(own.path))
        for own in frames
    ]
