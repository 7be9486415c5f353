"""Any one frame of a TIFF or `.npy` stack, in constant time."""

import functools
import os
import tempfile
import threading
from pathlib import Path
from typing import IO

import numpy as np

from faintsight.core.frames import read_frames
from faintsight.core.images import checked, decoding, map_array, read_image

_LOCK = threading.Lock()


@functools.cache
def _spool(process: int) -> IO[bytes]:
    """A temporary file that one process writes, and its forked loader workers read."""
    return tempfile.TemporaryFile()


@functools.cache
def _unpacked(path: Path, changed: int) -> list[tuple[int, int, tuple[int, ...], np.dtype]]:
    """Each page's descriptor, offset, shape and type. A TIFF's pages are a chain, so it is unpacked once."""
    spool, pages = _spool(os.getpid()), []
    for frame in read_frames(path, allow_nan=True):
        pages.append((spool.fileno(), spool.tell(), frame.pixels.shape, frame.pixels.dtype))
        spool.write(frame.pixels.data)
    spool.flush()
    return pages


def _pages(path: Path) -> list[tuple[int, int, tuple[int, ...], np.dtype]]:
    with _LOCK, decoding(path):
        return _unpacked(path, path.stat().st_ctime_ns)


def count_pages(path: Path) -> int:
    with decoding(path):
        return len(map_array(path) if path.suffix.lower() == ".npy" else _pages(path))


def read_page(path: Path, page: int | None, allow_nan: bool = False) -> np.ndarray:
    """As `read_image`, which reads the files whose `page` is None."""
    if page is None:
        return read_image(path, allow_nan)
    with decoding(path):
        if path.suffix.lower() == ".npy":
            pixels = np.array(map_array(path)[page])
        else:
            descriptor, offset, shape, dtype = _pages(path)[page]
            data = os.pread(descriptor, int(np.prod(shape)) * dtype.itemsize, offset)
            pixels = np.frombuffer(data, dtype).reshape(shape).copy()
    return checked(pixels, f"Frame {page} of {path}", allow_nan)
