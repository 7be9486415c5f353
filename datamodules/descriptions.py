"""The files in which a dataset describes itself: Ultralytics' `data.yaml` and Darknet's `obj.data`."""

import os
import re
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from faintsight.core.errors import UserError
from faintsight.core.files import MAX_LABEL_BYTES, read_lines, read_yaml
from faintsight.datamodules.inventory import Inventory
from faintsight.datamodules.naming import SPLIT_WORDS, split_mentioned

_USUAL_STEMS = ("data", "dataset", "obj")
_TELLING_KEY = re.compile(rb"(?:^|[\r\n{,])\W{0,3}(?:names|nc|classes)\W?\s*[:=]")


class Description(NamedTuple):
    path: Path
    values: dict[Any, Any]

    def entries(self) -> dict[str, list[str]]:
        """By split, the folders and lists as they are written."""
        stated = {split: value for key, value in self.values.items() if (split := SPLIT_WORDS.get(str(key).lower()))}
        listed = {split: value if isinstance(value, list) else [value] for split, value in stated.items()}
        return {split: own for split, own in listed.items() if own and all(isinstance(one, str) and one for one in own)}

    def locate(self, entry: str, root: Path) -> Path | None:
        """The file or folder below `root` that an entry means. Exports keep the paths of the machine that made them."""
        parts = PurePosixPath(entry.replace("\\", "/")).parts
        keeps_split = any(map(split_mentioned, parts))  # `test/images` must not be shortened to `images`.
        tails = [parts[start:] for start in range(len(parts) or 1)]
        homes = [self.path.parent / str(self.values.get("path") or ""), self.path.parent, root]
        for tail in (tail for tail in tails if not keeps_split or any(map(split_mentioned, tail))):
            for home in homes:
                path = Path(os.path.abspath(home.joinpath(*tail)))
                if path.is_relative_to(os.path.abspath(root)) and path.exists():
                    return root / path.relative_to(os.path.abspath(root))
        return None


def _values(path: Path) -> Any:
    with path.open("rb") as stream:
        start = stream.read(MAX_LABEL_BYTES).replace(b"\0", b"")
    if path.stem.lower() not in _USUAL_STEMS and not _TELLING_KEY.search(start):
        return None  # Some other program's file, which need not be valid.
    if not start.strip():
        raise UserError(f"{path} is empty. Export it again, or remove it.")
    if path.suffix.lower() != ".data":
        return read_yaml(path)
    pairs = (line.partition("=") for line in read_lines(path))
    return {key.strip(): value.partition(" #")[0].strip() for key, _, value in pairs}


def find_descriptions(inventory: Inventory) -> list[Description]:
    """At most one for each folder."""
    by_folder = defaultdict(list)
    for path in inventory.having({".yaml", ".yml", ".data"}):
        if path.is_file() and isinstance(values := _values(path), dict):
            description = Description(path, values)
            if "names" in values or description.entries():
                by_folder[path.parent].append(description)
    chosen = []
    for found in by_folder.values():
        first, *others = [own for own in found if own.path.stem.lower() in _USUAL_STEMS][:1] or found
        for other in others:
            if (other.entries(), other.values.get("names")) != (first.entries(), first.values.get("names")):
                raise UserError(
                    f"{first.path} and {other.path} describe the dataset differently. "
                    f"Name the right one data{first.path.suffix}."
                )
        chosen.append(first)
    return chosen
