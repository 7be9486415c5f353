"""Dividing a dataset into training, validation and test samples, by lists, folders or a seeded draw."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Generic, TypeVar

from faintsight.core.errors import UserError, log
from faintsight.core.files import find_child, read_lines
from faintsight.core.images import IMAGE_SUFFIXES
from faintsight.core.settings import Fraction, ProperFraction, Settings

SPLITS = ("train", "val", "test")
SPLIT_FOLDERS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
LIST_FOLDERS = ("idx_427", "img_idx", "ImageSets/Main", "ImageSets", "splits", "lists")
DEFAULT_VAL_FRACTION = 0.1


@dataclass
class Sample:
    name: str  # as a list would give it: a relative path without the extension
    image: Path
    digest: str = field(default="", kw_only=True)  # of the pixels, once they were read
    stated_split: str | None = field(default=None, kw_only=True)  # where its annotation file's name tells


S = TypeVar("S", bound=Sample)


class SplitSettings(Settings):
    root: Path
    train_list: Path | None = None
    val_list: Path | None = None
    test_list: Path | None = None
    val_fraction: ProperFraction | None = None  # None: the dataset's own list, or a tenth
    test_fraction: Fraction | None = None  # None: the dataset's own list, or a fifth
    split_seed: int = 0


@dataclass
class Division(Generic[S]):
    splits: dict[str, list[S]]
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


def listed(path: Path, samples: Sequence[S], searched: Path, faults: list[str]) -> list[S]:
    """The samples that a list names, by name or path, with or without the extension."""
    exact: dict[str, list[S]] = defaultdict(list)
    loose: dict[str, list[S]] = defaultdict(list)
    for sample in samples:
        exact[sample.name].append(sample)
        parts = (*sample.image.parts[-4:-1], sample.image.stem)
        for key in {sample.name, *("/".join(parts[start:]) for start in range(len(parts)))}:
            loose[comparable(key)].append(sample)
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


def draw(samples: Sequence[S], fraction: float, seed: int) -> tuple[list[S], list[S]]:
    """The rest and a drawn part. The draw depends on the seed and the names alone."""
    count = min(max(round(len(samples) * fraction), 1), len(samples) - (fraction < 1)) if fraction else 0
    ranked = sorted(
        samples, key=lambda sample: hashlib.sha256(f"{seed}:{sample.name}".encode(errors="surrogateescape")).digest()
    )
    return sorted(ranked[count:], key=lambda s: s.name), sorted(ranked[:count], key=lambda s: s.name)


def _given(samples: Sequence[S], settings: SplitSettings, faults: list[str]) -> Division[S]:
    """The splits that the user's lists, the dataset's lists or its folders state."""
    chosen = {split: path for split in SPLITS if (path := getattr(settings, f"{split}_list"))}
    division: Division[S] = Division({}, {})
    own = {} if {"train", "test"} <= chosen.keys() else find_lists(settings.root)
    if not own:
        for sample in samples:
            folders = sample.name.split("/")[:-1]
            if split := sample.stated_split or next(filter(None, map(split_of_folder, folders)), None):
                division.splits.setdefault(split, []).append(sample)
                division.origins[split] = "the dataset's folder or file names"
    for split, path in (own | chosen).items():
        division.splits[split] = listed(path, samples, settings.root, faults)
        division.origins[split] = str(path)
    if "test" not in {*own, *chosen} and "test" not in division.splits and "val" in division.splits.keys() - chosen:
        division.splits["test"], division.origins["test"] = division.splits.pop("val"), division.origins.pop("val")
    if "train" in chosen and "val" not in chosen:
        division.splits.pop("val", None)  # The dataset's own list belongs to another division.
    if "train" not in division.splits:
        taken = {sample.image for part in division.splits.values() for sample in part}
        division.splits["train"] = [sample for sample in samples if sample.image not in taken]
        division.origins["train"] = "the remaining images"
    elif not own and not chosen and (stray := len(samples) - sum(map(len, division.splits.values()))):
        log.warning("%d images lie outside the train, val and test folders and are not used.", stray)
    return division


def divide(samples: Sequence[S], settings: SplitSettings, faults: list[str]) -> Division[S]:
    division = _given(samples, settings, faults)
    splits, seed = division.splits, settings.split_seed
    _refuse_shared_files(division, faults)

    def take(split: str, fraction: float, absorbed: Sequence[str]) -> None:
        pool = splits["train"] + [sample for name in absorbed for sample in splits.pop(name, [])]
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


def restore(samples: Sequence[S], recorded: Mapping[str, Sequence[str]], root: Path, faults: list[str]) -> Division[S]:
    """The splits of an earlier run, in its order."""
    by_name = defaultdict(list)
    for sample in samples:
        by_name[sample.name].append(sample)
    splits: dict[str, list[S]] = {split: [] for split in SPLITS}
    for split, names in recorded.items():
        splits[split] = [sample for name in names for sample in by_name[name]]
        lost = (name for name in names if not by_name[name])
        faults += [f"The run's {split} split has {name}, which {root} no longer holds. Restore it." for name in lost]
    return Division(splits, dict.fromkeys(SPLITS, "the run's own lists"))


def _refuse_shared_files(division: Division[S], faults: list[str]) -> None:
    owners: dict[Path, str] = {}
    for split, samples in division.splits.items():
        for sample in samples:
            if (other := owners.setdefault(sample.image, split)) != split:
                faults.append(
                    f"{sample.image} is in both the {other} split ({division.origins[other]}) and the {split} split "
                    f"({division.origins[split]}). Remove it from one of them."
                )
