"""Decoded training images in the user's cache folder, which all workers, ranks, jobs and later runs share."""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np

from faintsight.core.files import atomic, cache_folder

SPARED_SHARE = 0.1  # of the disk, which the cache never takes


class DiskCache:
    """One memory-mapped file for each array, written when it is first needed.

    The first arrays that fit are kept: training reads in random order, so evicting would gain nothing. The oldest
    files of other datasets make room for them.

    Args:
        expected: the name and the bytes of each array that may be asked for. See `reading_name`.
        megabytes: the bound on the whole folder.
    """

    def __init__(self, expected: Iterable[tuple[str, int]], megabytes: int) -> None:
        self.folder, self.kept = cache_folder() / "images", set[str]()
        with suppress(OSError):  # A cache that cannot be used costs only time.
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            present = {entry.name.removesuffix(".npy"): entry.stat() for entry in os.scandir(self.folder)}
            disk, used = shutil.disk_usage(self.folder), sum(status.st_size for status in present.values())
            room = min(megabytes << 20, used + disk.free - SPARED_SHARE * disk.total)
            for name, size in dict(expected).items():
                if size <= room:
                    self.kept.add(name)
                    room -= size
            others = sorted(present.keys() - self.kept, key=lambda name: -present[name].st_mtime)
            for name in others if self.kept else ():
                if (room := room - present[name].st_size) < 0:
                    (self.folder / f"{name}.npy").unlink(missing_ok=True)

    def get(self, name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
        """The array, which must not be written to."""
        if name not in self.kept:
            return make()
        path = self.folder / f"{name}.npy"
        with suppress(OSError, ValueError, EOFError):
            return np.asarray(np.load(path, mmap_mode="r"))
        array = make()
        with suppress(OSError), atomic(path) as partial:
            np.save(partial, array)
        return array
