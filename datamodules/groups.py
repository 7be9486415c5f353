"""Telling from their names which images belong together: a sequence's frames, or the copies of one picture."""

import re
from collections import defaultdict
from collections.abc import Sequence

from faintsight.datamodules.naming import split_mentioned
from faintsight.datamodules.records import Record

# Names that hold in any folder: Roboflow's `a_jpg.rf.<hash>`, and a Cityscapes frame, clear or foggy.
_EXPORTED_COPY = re.compile(r"(.+?)(?:_(?:jpe?g|png|bmp|tiff?|webp))?\.rf\.\w+|(?:source_|target_)?(.+)_leftimg8bit.*")
_COPY_SUFFIX = re.compile(r"(?:[ _-]+(?:aug(?:mented)?|[hv]?flip(?:ped)?|rot(?:ated)?|mirror(?:ed)?|copy)[_-]?\d*)+$")
_FRAME = re.compile(
    r"(.*?)(?<![a-z])frame[ _-]?(\d+)(?:\D.*)?"
    r"|(.*(?<![a-z])(?:(?:seq|sequence|video|vid|clip)[ _-]?[^\W_]+|mp4|avi|mov|mkv))[ _-]+(\d+)"
)
_NUMBERED = re.compile(r"(.*?)(\d+)(\D*)")


def _picture(stem: str) -> tuple[str, bool]:
    """The stem of the picture that a file is a copy of, and whether its copies may lie in other folders."""
    exported = _EXPORTED_COPY.fullmatch(stem := stem.lower())
    return _COPY_SUFFIX.sub("", (exported[1] or exported[2]) if exported else stem), bool(exported)


def assign_groups(records: Sequence[Record]) -> None:
    """Set `group` and `frame` of the records whose reader stated none.

    A sequence is a subfolder of files that differ only in a number, or is spelt out, as in `clip3_0012` and
    `drive-frame-12`. Numbers alone, as in `images/Misc_12`, are how unrelated pictures are named too.
    """
    by_folder = defaultdict(list)
    for record in records:
        if not record.group:
            folder, _, stem = record.name.rpartition("/")
            by_folder[folder].append((record, *_picture(stem)))
    for folder, members in by_folder.items():
        numbered = [_NUMBERED.fullmatch(picture) for _, picture, _ in members]
        patterns = {match and (match[1], match[3]) for match in numbered}
        is_subfolder = folder and len(by_folder) > 1 and not split_mentioned(folder.rpartition("/")[2])
        for (record, picture, anywhere), number in zip(members, numbered, strict=True):
            if is_subfolder and number and len(patterns) == 1 and len(members) > 1:
                record.group, record.frame = f"{folder}/", int(number[2])
            elif named := _FRAME.fullmatch(picture):
                sequence = (named[1] or named[3] or "").strip(" _-")
                record.group, record.frame = f"{sequence or f'{folder}/frame'}*", int(named[2] or named[4])
            else:
                record.group = picture if anywhere or not folder else f"{folder}/{picture}"


def match_groups(records: Sequence[Record], pattern: re.Pattern[str]) -> None:
    """Group the records by the part of their names that `pattern` matches; its first group, if it has any."""
    for record in records:
        match = pattern.search(record.name)
        record.group, record.frame = (match[min(pattern.groups, 1)] or "") if match else "", None
