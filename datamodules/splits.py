"""Dividing a dataset into training, validation and test records, by lists, folders or a seeded draw."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Generic

from faintsight.core.errors import UserError, log
from faintsight.core.files import find_child, read_lines
from faintsight.core.images import IMAGE_SUFFIXES
from faintsight.core.settings import Fraction, ProperFraction, Settings
from faintsight.datamodules.records import R

SPLITS = ("train", "val", "test")
SPLIT_FOLDERS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
LIST_FOLDERS = ("idx_427", "img_idx", "ImageSets/Main", "ImageSets", "splits", "lists")
DEFAULT_VAL_FRACTION = 0.1


class SplitSettings(Settings):
    root: Path
    train_list: Path | None = None
    val_list: Path | None = None
    test_list: Path | None = None
    val_fraction: ProperFraction | None = None  # None: the dataset's own list, or a tenth
    test_fraction: Fraction | None = None  # None: the dataset's own list, or a fifth
    split_seed: int = 0


@dataclass
class Division(Generic[R]):
    splits: dict[str, list[R]]
    origins: dict[str, str]  # how each split came about, in words
    drawn: set[str] = field(default_factory=set)


def comparable(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def split_of_folder(name: str) -> str | None:
    """The split that a folder such as `train` or `val2017` stands for."""
    return SPLIT_FOLDERS.get(re.sub(r"[_-]?\d{4}$", "", name.lower()))


def find_lists(root: Path) -> dict[str, Path]:
    """The dataset's own lists, such as `train.txt` or `img_idx/test_SIRST.txt`, by split."""
    for folder in filter(None, [*(find_child(root, name) for name in LIST_FOLDERS), root]):
        named = defaultdict(list)
        for path in sorted(folder.iterdir()):
            if path.suffix.lower() == ".txt":
                named[path.stem.lower().partition("_")[0]].append(path)
        if "trainval" in named and not ("val" in named and "train" in named):
            named["train"] = named["trainval"]
            named.pop("val", None)
        lists = {}
        for split in (split for split in SPLITS if split in named):
            exact = [path for path in named[split] if "_" not in path.stem] or named[split]
            if len(exact) > 1:
                raise UserError(
                    f"{exact[0]} and {exact[1]} both list {split} images. Choose with data.{split}_list=FILE."
                )
            lists[split] = exact[0]
        if lists:
            return lists
    return {}


def listed(path: Path, records: Sequence[R], searched: Path, faults: list[str]) -> list[R]:
    """The records that a list names, by name or path, with or without the extension."""
    exact: dict[str, list[R]] = defaultdict(list)
    loose: dict[str, list[R]] = defaultdict(list)
    for record in records:
        exact[record.name].append(record)
        parts = (*record.image.parts[-4:-1], record.image.stem)
        for key in {record.name, *("/".join(parts[start:]) for start in range(len(parts)))}:
            loose[comparable(key)].append(record)
    chosen = {}
    for line in read_lines(path):
        entry = PurePosixPath(line.replace("\\", "/"))
        parts = (*entry.parts[:-1], entry.stem if entry.suffix.lower() in IMAGE_SUFFIXES else entry.name)
        endings = (comparable("/".join(parts[start:])) for start in range(len(parts)))
        found = exact.get("/".join(parts)) or next((loose[key] for key in endings if key in loose), [])
        if len(found) == 1:
            chosen[found[0].image] = found[0]
        elif found:
            faults.append(
                f"{path} names {line}, which could be {found[0].image} or {found[1].image}. Give its folder too."
            )
        else:
            faults.append(f"{path} names {line}, but {searched} has no such image. Add the image, or remove that line.")
    return list(chosen.values())


def draw(records: Sequence[R], fraction: float, seed: int) -> tuple[list[R], list[R]]:
    """The rest and a drawn part. The draw depends on the seed and the names alone."""
    count = min(max(round(len(records) * fraction), 1), len(records) - (fraction < 1)) if fraction else 0
    ranked = sorted(
        records, key=lambda record: hashlib.sha256(f"{seed}:{record.name}".encode(errors="surrogateescape")).digest()
    )
    return sorted(ranked[count:], key=lambda s: s.name), sorted(ranked[:count], key=lambda s: s.name)


def _given(records: Sequence[R], settings: SplitSettings, faults: list[str]) -> Division[R]:
    """The splits that the user's lists, the dataset's lists or its folders state."""
    chosen = {split: path for split in SPLITS if (path := getattr(settings, f"{split}_list"))}
    division: Division[R] = Division({}, {})
    own = {} if {"train", "test"} <= chosen.keys() else find_lists(settings.root)
    if not own:
        for record in records:
            folders = record.name.split("/")[:-1]
            if split := record.stated_split or next(filter(None, map(split_of_folder, folders)), None):
                division.splits.setdefault(split, []).append(record)
                division.origins[split] = "the dataset's folder or file names"
    for split, path in (own | chosen).items():
        division.splits[split] = listed(path, records, settings.root, faults)
        division.origins[split] = str(path)
    if "test" not in {*own, *chosen} and "test" not in division.splits and "val" in division.splits.keys() - chosen:
        division.splits["test"], division.origins["test"] = division.splits.pop("val"), division.origins.pop("val")
    if "train" in chosen and "val" not in chosen:
        division.splits.pop("val", None)  # The dataset's own list belongs to another division.
    if "train" not in division.splits:
        taken = {record.image for part in division.splits.values() for record in part}
        division.splits["train"] = [record for record in records if record.image not in taken]
        division.origins["train"] = "the remaining images"
    elif not own and not chosen and (stray := len(records) - sum(map(len, division.splits.values()))):
        log.warning("%d images lie outside the train, val and test folders and are not used.", stray)
    return division


def divide(records: Sequence[R], settings: SplitSettings, faults: list[str]) -> Division[R]:
    division = _given(records, settings, faults)
    splits, seed = division.splits, settings.split_seed
    _refuse_shared_files(division, faults)

    def take(split: str, fraction: float, absorbed: Sequence[str]) -> None:
        pool = splits["train"] + [record for name in absorbed for record in splits.pop(name, [])]
        splits["train"], splits[split] = draw(pool, fraction, seed)
        division.origins[split] = f"drawn with data.split_seed={seed}"
        division.drawn.add(split)

    if settings.test_fraction is not None and not settings.test_list:
        take("test", settings.test_fraction, ["val", "test"])
    elif "test" not in splits:
        take("test", 0.2, [])
    if settings.val_fraction is not None or "val" not in splits:
        take("val", DEFAULT_VAL_FRACTION if settings.val_fraction is None else settings.val_fraction, ["val"])
    return division


def restore(records: Sequence[R], recorded: Mapping[str, Sequence[str]], root: Path, faults: list[str]) -> Division[R]:
    """The splits of an earlier run, in its order."""
    by_name = defaultdict(list)
    for record in records:
        by_name[record.name].append(record)
    splits: dict[str, list[R]] = {split: [] for split in SPLITS}
    for split, names in recorded.items():
        splits[split] = [record for name in names for record in by_name[name]]
        lost = (name for name in names if not by_name[name])
        faults += [f"The run's {split} split has {name}, which {root} no longer holds. Restore it." for name in lost]
    return Division(splits, dict.fromkeys(SPLITS, "the run's own lists"))


def _refuse_shared_files(division: Division[R], faults: list[str]) -> None:
    owners: dict[Path, str] = {}
    for split, records in division.splits.items():
        for record in records:
            if (other := owners.setdefault(record.image, split)) != split:
                faults.append(
                    f"{record.image} is in both the {other} split ({division.origins[other]}) and the {split} split "
                    f"({division.origins[split]}). Remove it from one of them."
                )
