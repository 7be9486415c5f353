"""Listing, reading and writing files."""

import csv
import json
import os
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from faintsight.core.errors import UserError

MAX_ANNOTATION_BYTES = 2 << 30  # COCO's largest file has 450 MiB.
MAX_LABEL_BYTES = 16 << 20  # For one image's labels, and for YAML.


def is_stray(name: str) -> bool:
    """Whether this is something that an operating system or an archiver left behind."""
    return name.startswith(".") or name == "__MACOSX"


def list_files(folder: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """The files at any depth with one of the lower-case `suffixes`, in a fixed order."""
    found, visited = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        folders[:] = [] if real in visited else sorted(name for name in folders if not is_stray(name))
        if real not in visited:
            found += [
                Path(parent, name)
                for name in sorted(names)
                if not is_stray(name) and (suffixes is None or os.path.splitext(name)[1].lower() in suffixes)
            ]
        visited.add(real)
    return found


def find_child(folder: Path, *names: str) -> Path | None:
    """The first of the relative paths `names` that exists in `folder`, in any letter case."""
    for name in names:
        head, _, rest = name.partition("/")
        for child in sorted(folder.iterdir()) if folder.is_dir() else []:
            if child.name.lower() == head.lower() and (found := find_child(child, rest) if rest else child):
                return found
    return None


def read_annotation(path: Path, limit: int = MAX_ANNOTATION_BYTES) -> bytes:
    if not path.is_file():
        raise UserError(f"{path} is not a file. Check the path.")
    if path.stat().st_size > limit:
        raise UserError(f"{path} is larger than the limit of {limit >> 20} MiB. Split it into smaller files.")
    return path.read_bytes()


def read_lines(path: Path, limit: int = MAX_ANNOTATION_BYTES) -> list[str]:
    """The stripped lines of a UTF-8 text file, without the empty ones."""
    try:
        text = read_annotation(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    return [stripped for line in text.splitlines() if (stripped := line.strip())]


@contextmanager
def fitting_in_memory(path: Path) -> Iterator[None]:
    """End with a message if memory runs out while these labels are read."""
    try:
        yield
    except MemoryError as error:
        traceback.clear_frames(error.__traceback__)  # Frees what was read, so that the message can be made.
        raise UserError(f"{path} does not fit in memory. Free some, or take a part of the labels.") from None


def read_json(path: Path, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        with fitting_in_memory(path):
            return json.loads(read_annotation(path), object_hook=object_hook)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}). Export it again.") from error


def read_yaml(path: Path) -> Any:
    """Plain values only: a tag that would build an object is refused."""
    try:
        return yaml.safe_load(read_annotation(path, MAX_LABEL_BYTES))
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is not plain YAML ({' '.join(str(error).split())}). Mend or restore it.") from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a hidden name to write to. It becomes `path` only once the block has ended well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="surrogateescape")


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    write_text(path, json.dumps(value, indent=indent, allow_nan=False) + "\n")


def _inert(cell: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


@contextmanager
def csv_rows(path: Path, header: Sequence[str]) -> Iterator[Any]:
    """Give a function that appends one row to a table, which appears once it is whole."""
    with atomic(path) as partial, partial.open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(map(_inert, header))
        yield lambda row: writer.writerow(map(_inert, row))


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with csv_rows(path, header) as append:
        for row in rows:
            append(row)


def cache_folder() -> Path:
    """Where things are kept that can be made again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "faintsight")


def default_root(name: str) -> Path:
    """Where a benchmark lies when `data.root` does not say."""
    return Path(os.environ.get("FAINTSIGHT_DATA", "data"), name).expanduser().absolute()
