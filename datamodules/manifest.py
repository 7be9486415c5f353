"""What was found in a dataset's files, cached outside it, so that only the first start has to decode them."""

import functools
import hashlib
import json
import os
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
import PIL
from filelock import FileLock, Timeout

from faintsight.core.errors import UserError, log
from faintsight.core.files import atomic, cache_folder
from faintsight.core.host import collecting_garbage, usable_cores

PROGRESS_SECONDS = 5.0
Files = tuple[Path, ...]


@functools.cache
def _readers_version() -> str:
    """Changes with the code and the libraries that decode files, since they might then find something else."""
    package = Path(__file__).parents[1]
    sources = sorted([*package.glob("datamodules/**/*.py"), *package.glob("core/*.py")])
    libraries = f"{cv2.__version__} {PIL.__version__}".encode()
    return hashlib.sha256(b"".join([libraries, *map(Path.read_bytes, sources)])).hexdigest()


def _stamp(path: str) -> str:
    """Size and times. The change time tells of a file that was replaced by an equally large and old one."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def reading_name(*files: Path, settings: object = None) -> str:
    """Equal only while the files, the code that decodes them and `settings` stay the same."""
    described = [_readers_version(), settings, *((os.path.abspath(path), _stamp(str(path))) for path in files)]
    return hashlib.sha256(ascii(described).encode()).hexdigest()[:32]


class Manifest:
    """Results of reading files, by topic and path. One holds for as long as its files keep their sizes and times.

    A manifest that is not `cached` starts empty and is never saved.
    """

    def __init__(self) -> None:
        self.topics: dict[str, dict[str, list[Any]]] = {}
        self.changed = False

    @classmethod
    @contextmanager
    def cached(cls, root: Path) -> Iterator[Manifest]:
        """The manifest of the folder `root`. Other ranks and jobs wait until the block ends, and then use its work."""
        name = hashlib.sha256(os.fsencode(root.resolve())).hexdigest()[:24]
        path, manifest = cache_folder() / "manifests" / f"{name}.json.zlib", cls()
        with ExitStack() as held:
            with suppress(OSError, NotImplementedError):  # A cache that cannot be used costs only time.
                path.parent.mkdir(parents=True, exist_ok=True)
                lock = FileLock(path.with_suffix(".lock"))
                try:
                    held.enter_context(lock.acquire(timeout=PROGRESS_SECONDS))
                except Timeout:
                    log.info("Waiting for another process that reads %s.", root)
                    held.enter_context(lock.acquire())
            with suppress(OSError, zlib.error, ValueError, KeyError, TypeError):
                manifest.topics = json.loads(zlib.decompress(path.read_bytes()))[_readers_version()]
            try:
                yield manifest
            finally:  # An interrupted start keeps what it has read.
                if manifest.changed:
                    with suppress(OSError, MemoryError), atomic(path) as partial:
                        partial.write_bytes(
                            zlib.compress(json.dumps({_readers_version(): manifest.topics}).encode(), 1)
                        )

    def read(self, topic: str, inputs: Sequence[Files], reader: Callable[..., Any]) -> list[Any]:
        """`reader(*files)` for each input, or the UserError that it raised. Only new and changed files are opened.

        Args:
            topic: names `reader` and every setting that changes its result.
            reader: gives JSON values. It runs in several threads.
        """
        entries = self.topics.setdefault(topic, {})
        keys = ["\0".join(map(str, files)) for files in inputs]
        stamps = {key: " ".join(map(_stamp, key.split("\0"))) for key in keys}
        new = {key: files for key, files in zip(keys, inputs, strict=True) if entries.get(key, [0])[0] != stamps[key]}
        faults: dict[str, UserError] = {}

        def read_one(key: str) -> None:
            try:
                entries[key], self.changed = [stamps[key], reader(*new[key])], True
            except UserError as error:
                faults[key] = error

        # Decoders leave cycles that hold pixels.
        with collecting_garbage(bool(new)), ThreadPoolExecutor(min(usable_cores(), 16)) as pool:
            last_told = time.monotonic()
            try:
                for done, _ in enumerate(pool.map(read_one, new), 1):
                    if time.monotonic() > last_told + PROGRESS_SECONDS:
                        log.info("Reading new files: %d of %d (%s).", done, len(new), topic)
                        last_told = time.monotonic()
            finally:
                pool.shutdown(cancel_futures=True)
        return [faults.get(key) or entries[key][1] for key in keys]
