"""The folder of one prediction. It holds finished inputs only, so that a stopped prediction can go on."""

import json
import tempfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from filelock import FileLock, Timeout

from faintsight.core.errors import UserError
from faintsight.core.files import is_stray, read_json, write_json
from faintsight.core.outputs import new_folder
from faintsight.datamodules.sources import Source
from faintsight.reporting.predictions import Layout

_BLOCK = 1 << 20


class Done(NamedTuple):
    """One line of `done.jsonl`: an input whose rows and pictures are written."""

    name: str
    signature: str
    frames: int
    found: int
    fault: str | None  # of a damaged sequence, whose readable frames are kept
    tables: list[list[int]]  # the size and checksum of each table with this input's rows, before its tail


class _Table:
    """A text file that is whole after each `commit`. Until then, entries wait in a temporary file."""

    def __init__(self, file: BinaryIO, waiting: Any, layout: Layout, size: int, checksum: int) -> None:
        self.file, self.waiting, self.layout, self.size, self.checksum = file, waiting, layout, size, checksum
        if not size:
            waiting.write(layout.head.encode())
        self.commit()

    def add(self, entry: str) -> None:
        if entry:
            is_first = self.size + self.waiting.tell() == len(self.layout.head)
            self.waiting.write((("" if is_first else self.layout.separator) + entry).encode(errors="surrogateescape"))

    def commit(self) -> list[int]:
        self.file.seek(self.size)
        self.waiting.seek(0)
        while block := self.waiting.read(_BLOCK):
            self.size, self.checksum = self.size + self.file.write(block), zlib.crc32(block, self.checksum)
        self.file.write(self.layout.tail.encode())
        self.file.truncate()
        self.file.flush()
        self.waiting.seek(0)
        self.waiting.truncate()
        return [self.size, self.checksum]


def _begins_with(path: Path, size: int, checksum: int) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        found = 0
        for start in range(0, size, _BLOCK):
            found = zlib.crc32(file.read(min(_BLOCK, size - start)), found)
    return found == checksum


class PredictionFolder:
    """`prediction.json` says what is predicted, and `done.jsonl` how far that got. Making this object writes nothing.

    Attributes:
        done: the finished inputs by name, once the folder is `opened`.
        facts: more for `prediction.json` to hold when the prediction is finished.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.facts_file = path / "prediction.json"
        self.done_file = path / "done.jsonl"
        self.done: dict[str, Done] = {}
        self.facts: dict[str, Any] = {}

    @property
    def started(self) -> bool:
        return self.facts_file.is_file()

    @property
    def stopped(self) -> bool:
        return self.started and self._facts().get("finished") is False

    def _facts(self) -> dict[str, Any]:
        facts = read_json(self.facts_file)
        return facts if isinstance(facts, dict) else {}

    def _refusal(self, cause: str) -> UserError:
        return UserError(f"{self.path} already holds {cause}. Choose another output=.")

    def _read_done(self, settings: Mapping[str, Any], sources: Sequence[Source], tables: Sequence[str]) -> int:
        """Fill `done` if this very prediction was begun here, and give the bytes of `done.jsonl` that are whole."""
        if not self.started:
            if any(not is_stray(child.name) for child in self.path.iterdir()):
                raise self._refusal("files")
            return 0
        earlier = self._facts().get("settings", {})
        for key in (key for key, value in settings.items() if earlier.get(key) != value):
            raise self._refusal(f"a prediction with {key}={earlier.get(key)}, not {settings[key]}")
        text = self.done_file.read_bytes() if self.done_file.exists() else b""
        text = text[: text.rfind(b"\n") + 1]
        try:
            records = [Done(**json.loads(line)) for line in text.splitlines()]
        except (ValueError, TypeError) as error:
            raise self._refusal("a prediction whose done.jsonl is damaged") from error
        by_name = {source.name: source for source in sources}
        for record in records:
            if record.name not in by_name or by_name[record.name].signature != record.signature:
                raise self._refusal(f"a prediction of {record.name}, which has changed or gone since")
        for name, state in zip(tables, records[-1].tables if records else (), strict=False):
            if not _begins_with(self.path / name, *state):
                raise self._refusal(f"a prediction whose {name} has changed or gone since")
        self.done = {record.name: record for record in records}
        return len(text)

    @contextmanager
    def opened(
        self,
        settings: Mapping[str, Any],
        sources: Sequence[Source],
        others: Sequence[str],
        tables: Mapping[str, Layout],
    ) -> Iterator[PredictionFolder]:
        """Begin here, or go on after the last finished input. Any other prediction, and a second process, is refused.

        Args:
            settings: all that decides the results, as plain values.
            others: the names of the files that are passed over.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(self.path / ".lock").acquire(timeout=0))  # A kill frees it.
            except Timeout as error:
                raise self._refusal("a prediction that another process is making") from error
            whole = self._read_done(settings, sources, list(tables))
            for leftover in list(self.path.rglob(".partial-*")):
                leftover.unlink()
            facts = {"settings": dict(settings), "passed_over": list(others)}
            write_json(self.facts_file, {"finished": False, **facts})
            self._journal = stack.enter_context(self.done_file.open("ab"))
            self._journal.truncate(whole)
            states = next(reversed(self.done.values())).tables if self.done else [[0, 0]] * len(tables)
            self._tables = []
            for (name, layout), state in zip(tables.items(), states, strict=True):
                file = stack.enter_context((self.path / name).open("r+b" if self.done else "wb"))
                waiting = stack.enter_context(tempfile.SpooledTemporaryFile(_BLOCK, dir=str(self.path)))
                self._tables.append(_Table(file, waiting, layout, *state))
            self._frames = self._found = 0
            yield self
            write_json(self.facts_file, {"finished": True, **facts, **self.facts})

    def add(self, found: int, entries: Sequence[str]) -> None:
        """Take one image's or frame's text for each table."""
        self._frames, self._found = self._frames + 1, self._found + found
        for table, entry in zip(self._tables, entries, strict=True):
            table.add(entry)

    def flush(self) -> list[list[int]]:
        """Write what was added, though its input is not done. Give each table's size and checksum."""
        return [table.commit() for table in self._tables]

    def commit(self, source: Source, fault: str | None = None) -> None:
        """Write what was added since the last input, and mark this one as done. Its pictures must be written."""
        record = Done(source.name, source.signature, self._frames, self._found, fault, self.flush())
        self._journal.write(json.dumps(record._asdict()).encode() + b"\n")
        self._journal.flush()
        self.done[source.name], self._frames, self._found = record, 0, 0


@contextmanager
def opened_folder(output: Path | None, resumable: bool, *prediction: Any) -> Iterator[PredictionFolder]:
    """`output`; without it, the newest stopped prediction under `runs/` that is this one, or a new folder there.

    Args:
        prediction: the arguments of `PredictionFolder.opened`.
    """
    with ExitStack() as stack:
        folder = stack.enter_context(PredictionFolder(output).opened(*prediction)) if output else None
        for path in sorted(Path("runs").absolute().glob("predict-*"), reverse=True) if resumable else ():
            with suppress(UserError):
                if not folder and PredictionFolder(path).stopped:
                    folder = stack.enter_context(PredictionFolder(path).opened(*prediction))
        yield folder or stack.enter_context(PredictionFolder(new_folder("predict")).opened(*prediction))
