"""What the names of files and folders tell: a split, or that an image is a label."""

import functools
import re
import unicodedata
from collections.abc import Iterable
from pathlib import PurePath

SPLITS = ("train", "val", "test")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
MASK_SUFFIX = re.compile(r"[_.-](?:pixels0|mask|gt|label|seg)$", re.IGNORECASE)
_LABEL_WORD = re.compile(
    r"masks?|labels?|gts?|truths?|groundtruths?|annotations?|seg|segmentations?|segmentation(?:class|object)"
    r"|gtfine|gtcoarse|semantic|panoptic|(?:pixel|stuffthing)maps|depth|disparity"
)


def comparable(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def words(name: str) -> list[str]:
    """The runs of letters in lower case, cut at capitals too: `DET-trainSet2` gives det, train and set."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


@functools.cache
def split_named(name: str) -> str | None:
    """The split that a whole name such as `train` or `val2017` stands for."""
    return SPLIT_WORDS.get(re.sub(r"[_-]?\d{4}$", "", name.lower()))


@functools.cache
def split_mentioned(name: str) -> str | None:
    """The one split that is a word of a name such as `DET-test-dev` or `trainset`. `latest` has none."""
    bare = (re.sub(r"(?:sets?|data(?:set)?|images?|imgs?)$", "", word) for word in words(name))
    found = {SPLIT_WORDS[word] for word in bare if word in SPLIT_WORDS}
    return "train" if found == {"train", "val"} else found.pop() if len(found) == 1 else None


def split_of_folders(folders: Iterable[str]) -> str | None:
    """The split of the outermost folder that is named for one, or else of the outermost that mentions one."""
    folders = list(folders)
    return next(filter(None, [*map(split_named, folders), *map(split_mentioned, folders)]), None)


@functools.cache
def is_label_folder(name: str) -> bool:
    return any(map(_LABEL_WORD.fullmatch, words(name)))


def is_label_image(relative: PurePath) -> bool:
    """Whether an image's path below the dataset's root marks it as a mask, a label map or a depth map."""
    for folder in reversed(relative.parts[:-1]):  # The innermost telling folder decides.
        if is_label_folder(folder):
            return True
        if {"images", "image", "img", "imgs"}.intersection(words(folder)):
            break
    return bool(MASK_SUFFIX.search(relative.stem))
