"""The machine's cores and memory allocator."""

import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

CORES = "FAINTSIGHT_CORES"  # the environment variable that gives a sweep's job its share
_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # options of glibc's mallopt


def usable_cores() -> int:
    """Under Slurm, in a container or as one of a sweep's jobs, that is fewer than the machine has."""
    if share := os.environ.get(CORES):
        return int(share)
    return os.process_cpu_count() or 1


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. By default it returns them, and every CPU step faults their pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, (1 << 31) - 1)
        libc.mallopt(_ARENA_MAX, 1)  # Other threads' own heaps would ignore both settings.


@contextmanager
def collecting_garbage(on: bool) -> Iterator[None]:
    """While millions of objects are made and kept, the collector would only walk them again and again."""
    was_on = gc.isenabled()
    (gc.enable if on else gc.disable)()
    try:
        yield
    finally:
        (gc.enable if was_on else gc.disable)()
