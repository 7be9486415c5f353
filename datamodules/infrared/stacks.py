"""Any one frame of a video, or of a TIFF or `.npy` stack, in constant time."""

import functools
import os
import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np

from faintsight.core.errors import UserError
from faintsight.core.frames import VIDEO_SUFFIXES, read_frames
from faintsight.core.images import STACK_SUFFIXES, checked, decoding, is_stack, map_array, read_image, to_grey
from faintsight.datamodules.manifest import Manifest
from faintsight.models.infrared.palettes import is_false_colour

_LOCK = threading.Lock()


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def sequences_among(paths: Iterable[Path], manifest: Manifest) -> set[Path]:
    """The videos and the stacks."""
    paths = list(paths)
    possible = [path for path in paths if path.suffix.lower() in STACK_SUFFIXES]
    found = manifest.read("stacks", [(path,) for path in possible], is_stack)
    return {*filter(is_video, paths), *(path for path, answer in zip(possible, found, strict=True) if answer is True)}


def page_fields(name: str, page: int) -> dict[str, Any]:
    """What a Record says of one frame of the video or stack `name`."""
    return {"name": f"{name}#{page:05}", "group": name, "frame": page, "page": page}


def compact(pixels: np.ndarray) -> np.ndarray:
    """A frame as datasets hold it: (H, W) luminance, or (H, W, 3) if it is in false colour."""
    return np.ascontiguousarray(pixels[..., :3]) if is_false_colour(pixels) else to_grey(pixels)


@functools.cache
def _spool(process: int) -> IO[bytes]:
    """A temporary file that one process writes, and its forked loader workers read."""
    return tempfile.TemporaryFile()


@functools.cache
def _unpacked(path: Path, changed: int) -> list[tuple[int, int, tuple[int, ...], np.dtype]]:
    """Each page's descriptor, offset, shape and type. TIFFs and videos are read in order, so each is unpacked once."""
    spool, pages = _spool(os.getpid()), []
    try:
        for frame in read_frames(path, allow_nan=True):
            pixels = compact(frame.pixels) if is_video(path) else frame.pixels
            pages.append((spool.fileno(), spool.tell(), pixels.shape, pixels.dtype))
            spool.write(pixels.data)
        spool.flush()
    except OSError as error:
        raise UserError(
            f"{path} cannot be unpacked into {tempfile.gettempdir()} ({error.strerror}). "
            "Set TMPDIR to a folder with room for the decoded frames."
        ) from error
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
