"""What a report is made of, whatever it is written as."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

DASH = "–"  # stands for what is undefined or was not recorded


class Score(NamedTuple):
    title: str
    is_share: bool = True  # between 0 and 1, and better when higher. The others count errors.
    factor: float = 1  # It is multiplied by this for printing.
    digits: int = 4


SCORES = {
    "iou": Score("IoU"),
    "niou": Score("nIoU"),
    "pd": Score("Pd"),
    "fa": Score("Fa×10⁶", False, 1e6, 1),
    "false_per_frame": Score("false/frame", False, 1, 2),
    "f1": Score("F1"),
    "target_f1": Score("target F1"),
    "map50": Score("mAP50"),
    "ap": Score("AP"),
    "ap50": Score("AP50"),
    "ap75": Score("AP75"),
    "ap_small": Score("AP small"),
    "ap_medium": Score("AP medium"),
    "ap_large": Score("AP large"),
    "ap50_small": Score("AP50 small"),
}


def format_score(score: str, value: float | None) -> str:
    if value is None or np.isnan(value):
        return DASH
    return f"{value * SCORES[score].factor:.{SCORES[score].digits}f}"


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    labels: int | None = None  # how many columns hold text, before those of numbers. None: all.
    groups: list[tuple[str, int]] = field(default_factory=list)  # a line above the header: names, and columns spanned
    bold: set[tuple[int, int]] = field(default_factory=set)  # row and column

    def group_names(self) -> list[str]:
        """The group of each column."""
        return [name for name, span in self.groups for _ in range(span)] or [""] * len(self.header)


@dataclass
class Picture:
    name: str  # of its file in `figures/`
    caption: str
    png: bytes
    wide: bool = False
    pdf: bytes | None = None


@dataclass
class Document:
    title: str
    summary: str = ""
    tables: list[Table] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)

    def include(self, part: Document, label: str) -> None:
        """Append another document's tables and pictures, with a label in front of their names if there is one."""
        title, file = (f"{label}: ", f"{label}_") if label else ("", "")
        self.tables += [replace(table, title=title + table.title) for table in part.tables]
        self.pictures += [replace(own, name=file + own.name, caption=title + own.caption) for own in part.pictures]


def score_table(scores: dict[str, float]) -> Table:
    """One row per split, from keys such as `test/iou`. Where datasets have rows of their own, `test` repeats one."""
    names = [name for name in SCORES if any(key.endswith(f"/{name}") for key in scores)]
    splits = list(dict.fromkeys(key.rpartition("/")[0] for key in scores))
    if any(split.startswith("test/") for split in splits):
        splits.remove("test")
    rows = [[split, *(format_score(name, scores.get(f"{split}/{name}")) for name in names)] for split in splits]
    return Table("Scores", ["split", *(SCORES[name].title for name in names)], rows)
