"""The splits that a dataset states: in its description, by its lists, or by its folders' and files' names."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import combinations, takewhile
from pathlib import Path, PurePosixPath

from faintsight.core.errors import UserError, log
from faintsight.core.files import read_lines
from faintsight.core.frames import VIDEO_SUFFIXES
from faintsight.core.images import IMAGE_SUFFIXES
from faintsight.datamodules.descriptions import find_descriptions
from faintsight.datamodules.inventory import Inventory
from faintsight.datamodules.naming import SPLITS, comparable, split_mentioned, split_named, split_of_folders, words
from faintsight.datamodules.records import Division, Record

LIST_FOLDERS = ("idx_427", "img_idx", "imagesets/main", "imagesets/segmentation", "imagesets", "splits", "lists")
_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES


class NameIndex[R: Record]:
    """Finds records as lists name them: by name or path, with or without the extension."""

    def __init__(self, records: Sequence[R], root: Path) -> None:
        self.records, self.root = records, root
        self.exact: dict[str, list[R]] = defaultdict(list)
        self.loose: dict[str, list[R]] = defaultdict(list)
        for record in records:
            self.exact[record.name].append(record)
            parts = (*record.image.parts[-4:-1], record.image.stem)
            for key in {record.name, *("/".join(parts[start:]) for start in range(len(parts)))}:
                self.loose[comparable(key)].append(record)

    def find(self, line: str) -> list[R]:
        entry = PurePosixPath(line.strip('"').replace("\\", "/"))
        parts = (*entry.parts[:-1], entry.stem if entry.suffix.lower() in _SUFFIXES else entry.name)
        endings = (comparable("/".join(parts[start:])) for start in range(len(parts)))
        found = self.exact.get("/".join(parts)) or next((self.loose[key] for key in endings if key in self.loose), [])
        return [record for record in found if record.image.name == entry.name] or found

    @cached_property
    def _sequences(self) -> dict[str, dict[tuple[str, ...], list[R]]]:
        """The frames below each folder, by every ending of that folder's path."""
        by_folder = defaultdict(list)
        for record in (record for record in self.records if record.frame is not None):
            by_folder[record.image.parts[len(self.root.parts) : -1]].append(record)
        found: dict[str, dict[tuple[str, ...], list[R]]] = defaultdict(lambda: defaultdict(list))
        for parts, frames in by_folder.items():
            for start, end in combinations(range(len(parts) + 1), 2):
                found[comparable("/".join(parts[start:end]))][parts[:end]] += frames
        return found

    def _sequence(self, line: str) -> list[R]:
        """The frames of the one folder that a line names."""
        folders = self._sequences.get(comparable(PurePosixPath(line.strip('"').replace("\\", "/")).as_posix()), {})
        return next(iter(folders.values())) if len(folders) == 1 else []

    def listed(self, path: Path, faults: list[str]) -> list[R]:
        """The records that a list names. A video, a stack or a sequence's folder stands for all its frames."""
        chosen: dict[Hashable, R] = {}
        for line in read_lines(path):
            found = self.find(line)
            if not found and (frames := self._sequence(line)):
                chosen |= {record.key: record for record in frames}
            elif not found:
                faults.append(
                    f"{path} names {line}, but {self.root} has no such image with labels. Add it, or remove that line."
                )
            elif found[0].image != found[-1].image:
                faults.append(
                    f"{path} names {line}, which could be {found[0].image} or {found[-1].image}. Give its folder too."
                )
            else:
                chosen |= {record.key: record for record in found}
        return list(chosen.values())


def holds_boxes(path: Path) -> bool:
    """Whether a text file starts as YOLO's labels do."""
    with suppress(ValueError, IndexError, UserError):
        return len([float(word) for word in read_lines(path)[0].split()]) >= 5
    return False


def _home(folder: Path, root: Path) -> tuple[Path, int]:
    """The dataset that a folder of lists belongs to, and that folder's rank among the dataset's others."""
    below = f"/{folder.relative_to(root).as_posix().lower()}"
    for rank, name in enumerate(LIST_FOLDERS):
        if below.endswith(f"/{name}"):
            return folder.parents[name.count("/")], rank
    return folder, len(LIST_FOLDERS)


def _one_list_each(paths: Sequence[Path]) -> dict[str, Path]:
    """One of a folder's lists for each split: `train.txt`, or else `train_SIRST.txt`, or else `SIRST_train.txt`."""
    named: dict[str, list[Path]] = defaultdict(list)
    plain = [path for path in paths if split_named(path.stem.partition("_")[0])]
    for path in paths:
        split = "trainval" if "trainval" in "".join(words(path.stem)) else split_mentioned(path.stem) or ""
        if path in plain or not any(split_mentioned(own.stem) == split for own in plain):
            named[split].append(path)
    if "trainval" in named and not ("val" in named and "train" in named):
        named["train"] = named["trainval"]
        named.pop("val", None)
    lists = {}
    for split in (split for split in SPLITS if split in named):
        exact = [path for path in named[split] if split_named(path.stem)] or named[split]
        if len(exact) > 1:
            raise UserError(f"{exact[0]} and {exact[1]} both list {split} images. Choose with data.{split}_list=FILE.")
        lists[split] = exact[0]
    return lists


class Statements[R: Record]:
    """Reads what the files below a root say about the splits of its records."""

    def __init__(self, records: Sequence[R], inventory: Inventory, faults: list[str]) -> None:
        self.records, self.inventory, self.root, self.faults = records, inventory, inventory.root, faults
        self._indices: dict[Path, NameIndex[R]] = {}
        self._below: dict[tuple[str, ...], list[R]] = defaultdict(list)
        for record in records:
            folders = inventory.folders(record.image)
            for depth in range(len(folders) + 1):
                self._below[folders[:depth]].append(record)

    def below(self, folder: Path) -> list[R]:
        return self._below.get(folder.relative_to(self.root).parts, [])

    def index(self, home: Path) -> NameIndex[R]:
        """Of the records below `home`; of all, if it has none."""
        home = home if self.below(home) else self.root
        if home not in self._indices:
            self._indices[home] = NameIndex(self.below(home), self.root)
        return self._indices[home]

    def listed(self, path: Path, home: Path) -> list[R]:
        self.inventory.consulted.add(path)
        return self.index(home).listed(path, self.faults)

    def division(self) -> Division[R]:
        """A split that the description lacks comes from a list or else from folders, less the images taken."""
        division: Division[R] = Division()
        for statement in (self._described, self._in_lists, self._by_names):
            if len(division.splits) < len(SPLITS):
                found, taken = statement(), {record.key for part in division.splits.values() for record in part}
                for split in (split for split in found.splits if split not in division.splits):
                    rest = [record for record in found.splits[split] if record.key not in taken]
                    if rest or not found.splits[split]:  # An empty list states an empty split.
                        division.add(split, rest, found.origins[split])
        return division

    def _described(self) -> Division[R]:
        division: Division[R] = Division()
        found = [description for description in find_descriptions(self.inventory) if description.entries()]
        depth = min((len(own.path.parts) for own in found), default=0)
        for description in (own for own in found if len(own.path.parts) == depth):
            seen = set()
            for split in (split for split in ("train", "test", "val") if split in description.entries()):
                for entry in description.entries()[split]:
                    path = description.locate(entry, self.root)
                    if path is None or path in seen or (path.is_dir() and not self.below(path)):
                        cause = "another split has too" if path in seen else "holds no labelled image"
                        cause = cause if path else f"{self.root} lacks"
                        log.warning("Passed over '%s: %s' in %s, which %s.", split, entry, description.path, cause)
                        continue
                    seen.add(path)
                    records = self.below(path) if path.is_dir() else self.listed(path, description.path.parent)
                    division.add(split, records, str(description.path))
        return division

    def _list_files(self) -> Iterator[Path]:
        stems = {comparable(record.image.stem) for record in self.records}
        for path in self.inventory.having({".txt"}):
            if "ImageSets" in self.inventory.folders(path):  # Pascal VOC keeps lists for each class and task.
                self.inventory.consulted.add(path)
            if comparable(path.stem) in stems or not split_mentioned(path.stem):
                continue
            if split_named(path.stem):
                yield path
            elif not holds_boxes(path):
                with suppress(UserError):  # Such as `test_log.txt`, which is a list only if it names an image.
                    if any(map(self.index(self.root).find, read_lines(path)[:100])):
                        yield path

    def _in_lists(self) -> Division[R]:
        by_folder = defaultdict(list)
        for path in self._list_files():
            by_folder[path.parent].append(path)
        homes: dict[Path, Path] = {}
        for (home, _), folder in sorted((_home(folder, self.root), folder) for folder in by_folder):
            homes.setdefault(home, folder)
        division: Division[R] = Division()
        depth = min((len(home.parts) for home in homes), default=0)
        for home, folder in homes.items():
            if len(home.parts) == depth:
                self.inventory.consulted.update(by_folder[folder])
                for split, path in _one_list_each(by_folder[folder]).items():
                    division.add(split, self.listed(path, home), str(path))
        return division

    def _by_names(self) -> Division[R]:
        """A folder that only mentions a split, as `train_station` does, counts if that sets some images aside."""
        paths = [self.inventory.folders(record.image) for record in self.records]
        shared = sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False)))
        named = [
            record.stated_split or next(filter(None, map(split_named, folders)), None)
            for record, folders in zip(self.records, paths, strict=True)
        ]
        mentioned = [split or split_of_folders(folders[shared:]) for split, folders in zip(named, paths, strict=True)]
        sets_aside = len(set(mentioned)) > 1 and {"val", "test"}.intersection(mentioned)
        division: Division[R] = Division()
        for record, split in zip(self.records, mentioned if sets_aside else named, strict=True):
            if split:
                division.add(split, [record], "the dataset's folder or file names")
        return division
