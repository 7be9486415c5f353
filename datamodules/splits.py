"""Dividing a dataset into training, validation and test records: as it is stated, or else by a seeded draw."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from faintsight.core.errors import UserError, log, some
from faintsight.core.settings import Fraction, ProperFraction, Settings
from faintsight.datamodules.inventory import Inventory
from faintsight.datamodules.naming import SPLITS
from faintsight.datamodules.records import Division, Record
from faintsight.datamodules.stated import Statements

DEFAULT_FRACTIONS = {"val": 0.1, "test": 0.2}


class SplitSettings(Settings):
    root: Path
    train_list: Path | None = None
    val_list: Path | None = None
    test_list: Path | None = None
    val_fraction: ProperFraction | None = None  # None: the dataset's own list, or a tenth
    test_fraction: Fraction | None = None  # None: the dataset's own list, or a fifth
    split_seed: int = 0
    groups: Literal[False] | re.Pattern[str] | None = None  # None: as the names tell


def _groups[R: Record](records: Sequence[R]) -> list[list[R]]:
    found = defaultdict(list)
    for record in records:
        found[(record.group, "" if record.group else record.name)].append(record)
    return list(found.values())


def _is_one_sequence[R: Record](records: Sequence[R]) -> bool:
    return len(_groups(records)) == 1 and len({record.frame for record in records}) > 1


def draw[R: Record](records: Sequence[R], fraction: float, seed: int, by_time: bool = False) -> tuple[list[R], list[R]]:
    """The rest, and the whole groups that come nearest to `fraction`. They depend on the seed and the names alone.

    Args:
        by_time: take the last frames instead, of records that are one sequence.
    """

    def rank(group: list[R]) -> bytes:
        name = group[0].group if len(group) > 1 else group[0].name
        return hashlib.sha256(f"{seed}:{name}".encode(errors="surrogateescape")).digest()

    moments = defaultdict(list)
    for record in records if by_time else ():
        moments[record.frame or 0].append(record)
    ranked = [moments[frame] for frame in sorted(moments, reverse=True)] or sorted(_groups(records), key=rank)
    wanted, drawn = max(round(len(records) * fraction), 1) if fraction else 0, list[R]()
    for group in ranked:
        if 2 * len(drawn) + len(group) < 2 * wanted and (fraction == 1 or len(drawn) + len(group) < len(records)):
            drawn += group
        elif by_time:
            break
    if wanted and not drawn and len(ranked) > 1:
        drawn = ranked[0] if by_time else min(ranked, key=len)
    taken = {record.key for record in drawn}
    rest = [record for record in records if record.key not in taken]
    return sorted(rest, key=lambda record: record.name), sorted(drawn, key=lambda record: record.name)


def _given[R: Record](
    records: Sequence[R], settings: SplitSettings, inventory: Inventory, faults: list[str]
) -> Division[R]:
    """The splits that the user's lists and the dataset state."""
    chosen = {split: path for split in SPLITS if (path := getattr(settings, f"{split}_list"))}
    statements = Statements(records, inventory, faults)
    division: Division[R] = Division() if {"train", "test"} <= chosen.keys() else statements.division()
    splits, origins = division.splits, division.origins
    for split, path in chosen.items():
        splits[split], origins[split] = statements.listed(path, settings.root), str(path)
    if "test" not in splits and "val" in splits.keys() - chosen:
        splits["test"], origins["test"] = splits.pop("val"), origins.pop("val")
    if "train" in chosen and "val" not in chosen:
        splits.pop("val", None)  # The dataset's own list belongs to another division.
    if "test" in chosen and "val" not in chosen:  # The user may test on the dataset's validation list.
        tested = {record.key for record in splits["test"]}
        if left := [record for record in splits.pop("val", ()) if record.key not in tested]:
            splits["val"] = left
    if "train" not in splits:
        taken = {record.key for part in splits.values() for record in part}
        division.add("train", [record for record in records if record.key not in taken], "the remaining images")
    return division


def divide[R: Record](
    records: Sequence[R], settings: SplitSettings, inventory: Inventory, faults: list[str]
) -> Division[R]:
    division = _given(records, settings, inventory, faults)
    splits, seed = division.splits, settings.split_seed
    _refuse_shared_files(division, faults)
    one_sequence = _is_one_sequence(splits["train"])

    def take(split: str, fraction: float | None, absorbed: Sequence[str]) -> None:
        fraction = DEFAULT_FRACTIONS[split] if fraction is None else fraction
        pool = splits["train"] + [record for name in absorbed for record in splits.pop(name, [])]
        by_time, groups = one_sequence and 0 < fraction < 1 and _is_one_sequence(pool), len(_groups(pool))
        splits["train"], splits[split] = draw(pool, fraction, seed, by_time)
        how = " by groups" if groups < len(pool) else ""
        division.origins[split] = "the sequence's last frames" if by_time else f"drawn{how} with data.split_seed={seed}"
        division.drawn.add(split)
        if fraction and len(pool) > 1 and not splits[split]:
            cause = (
                f"No {split} split can be drawn in {settings.root}: the training images are all one group, "
                f"{pool[0].group}. Give data.{split}_list=FILE, or data.groups=false if they are unrelated."
            )
            if split == "test":
                raise UserError(cause)
            log.warning("%s", cause)

    if settings.test_fraction is not None and not settings.test_list:
        take("test", settings.test_fraction, ["val", "test"])
    elif "test" not in splits:
        take("test", None, [])
    if settings.val_fraction is not None or "val" not in splits:
        take("val", settings.val_fraction, ["val"])
    _warn_of_split_groups(division)
    return division


def restore[R: Record](
    records: Sequence[R], recorded: Mapping[str, Sequence[str]], root: Path, faults: list[str]
) -> Division[R]:
    """The splits of an earlier run, in its order. It names an image as its record does, or by its whole path."""
    by_name, by_path = defaultdict(list), defaultdict(list)
    for record in records:
        by_name[record.name].append(record)
        by_path[record.image.with_suffix("")].append(record)
    splits: dict[str, list[R]] = {split: [] for split in SPLITS}
    for split, names in recorded.items():
        found = {name: by_name[name] or by_path[root / name] for name in names}
        splits[split] = [record for own in found.values() for record in own]
        lost = (name for name in names if not found[name])
        faults += [f"The run's {split} split has {name}, which {root} no longer holds. Restore it." for name in lost]
    return Division(splits, dict.fromkeys(SPLITS, "the run's own lists"))


def _refuse_shared_files[R: Record](division: Division[R], faults: list[str]) -> None:
    owners: dict[Hashable, str] = {}
    for split in (split for split in SPLITS if split in division.splits):
        for record in division.splits[split]:
            if (other := owners.setdefault(record.key, split)) != split:
                faults.append(
                    f"{record.image} is in both the {other} split ({division.origins[other]}) and the {split} split "
                    f"({division.origins[split]}). Remove it from one of them."
                )


def _warn_of_split_groups[R: Record](division: Division[R]) -> None:
    trained = {record.group for record in division.splits["train"]} - {""}
    for split in ("val", "test"):
        if shared := sorted(trained.intersection(record.group for record in division.splits[split])):
            log.warning(
                "The %s split (%s) shares a sequence, or copies of a picture, with training: %s. Its scores may be "
                "too high. Keep each group in one split, or set data.groups=false if these images are unrelated.",
                *(split, division.origins[split], some(shared)),
            )
