"""What a report is made of, whatever it is written as."""

from dataclasses import dataclass, field, replace

import numpy as np

# The name to show and the factor that a score is multiplied by for showing.
SCORES = {
    "iou": ("IoU", 1),
    "niou": ("nIoU", 1),
    "pd": ("Pd", 1),
    "fa": ("Fa×10⁶", 1e6),
    "f1": ("F1", 1),
    "map50": ("mAP50", 1),
    "ap": ("AP", 1),
    "ap50": ("AP50", 1),
    "ap75": ("AP75", 1),
    "ap_small": ("AP small", 1),
    "ap_medium": ("AP medium", 1),
    "ap_large": ("AP large", 1),
    "ap50_small": ("AP50 small", 1),
}


def format_score(score: str, value: float | None, signed: bool = False) -> str:
    if value is None or np.isnan(value):
        return "–"
    factor = SCORES[score][1]
    return f"{value * factor:{'+' if signed else ''}.{4 if factor == 1 else 1}f}"


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


@dataclass
class Picture:
    name: str  # of its file in `figures/`
    caption: str
    png: bytes
    wide: bool = False


@dataclass
class Document:
    title: str
    summary: str = ""
    tables: list[Table] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)

    def include(self, part: "Document", label: str) -> None:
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
    return Table("Scores", ["split", *(SCORES[name][0] for name in names)], rows)
