"""The frames of a sequence, one at a time: a video, a TIFF stack, a `.npy` stack or an animated image."""

import struct
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageSequence

from faintsight.core.errors import UserError
from faintsight.core.images import (
    FORMATS,
    checked,
    decoding,
    full_pages,
    map_array,
    refuse_too_large,
    stated_pages,
    upright_pixels,
)

VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .3gp .avi .mkv .webm .mpg .mpeg .ts .mts .m2ts .wmv .asf .flv .ogv .mxf .nut .y4m .mj2 "  # noqa: SIM905
    ".mjpg .mjpeg .h264 .264 .h265 .hevc".split()
)

_Timed = Iterator[tuple[np.ndarray, float | None]]


class Frame(NamedTuple):
    pixels: np.ndarray  # as `read_image` gives them
    number: int  # from 0
    time: float | None  # seconds since the first frame, if the file states them


def _array_frames(path: Path) -> _Timed:
    # Mapped anew for each frame, so that the frames already read do not stay in this process's memory.
    return ((np.array(map_array(path)[index]), None) for index in range(len(map_array(path))))


def _animation_frames(path: Path) -> _Timed:
    with Image.open(path, formats=FORMATS) as image:
        milliseconds = 0.0
        for frame in ImageSequence.Iterator(image):
            refuse_too_large(path, frame.width * frame.height)
            yield upright_pixels(frame.copy()), milliseconds / 1000
            milliseconds += frame.info.get("duration") or 100  # Browsers show a frame without one as long.


def _is_plain(page: Any) -> bool:
    """Whether tifffile alone gives this page as it is shown: upright grey or RGB, stored raw or deflated."""
    return bool(
        page.compression in (1, 8, 32946)
        and page.predictor in (1, 2)
        and page.photometric in (1, 2)
        and page.bitspersample in (8, 16, 32, 64)
        and page.tags.valueof("Orientation", 1) == 1
    )


def _tiff_pages(tiff: Any, path: Path, files: ExitStack) -> Iterator[np.ndarray]:
    first, stated, handle = tiff.pages.first, stated_pages(tiff), tiff.filehandle
    refuse_too_large(path, first.imagewidth * first.imagelength)
    if stated > len(tiff.pages) == 1 and first.is_final:  # The frames follow the first page's pixels.
        for index in range(stated):
            handle.seek(first.dataoffsets[0] + index * first.nbytes)
            yield np.frombuffer(handle.read(first.nbytes), tiff.byteorder + first.dtype.char).reshape(first.shape)
        return
    image = None
    for page in full_pages(tiff):
        refuse_too_large(path, page.imagewidth * page.imagelength)
        if _is_plain(page):
            yield np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
        elif page.samplesperpixel > 1 and page.bitspersample > 8:
            raise UserError(f"{path} holds compressed deep colour. Save it without compression, or with deflate.")
        else:
            image = image or files.enter_context(Image.open(path, formats=FORMATS))
            image.seek(page.index)
            yield upright_pixels(image)
    handle.seek(tiff.pages.next_page_offset)
    if struct.unpack(tiff.tiff.offsetformat, handle.read(tiff.tiff.offsetsize))[0]:
        raise OSError(f"it ends after {len(tiff.pages)} pages")


def _tiff_frames(path: Path) -> _Timed:
    import tifffile

    with tifffile.TiffFile(path) as tiff, ExitStack() as files:
        imagej = tiff.imagej_metadata or {}
        if imagej.get("channels", 1) > 1 and imagej["channels"] < imagej.get("images", 1):
            raise UserError(f"{path} holds {imagej['channels']} channels a frame. Save one channel as its own stack.")
        interval = imagej.get("finterval") if imagej.get("tunit", "sec") == "sec" else None
        for index, pixels in enumerate(_tiff_pages(tiff, path, files)):
            yield pixels, round(index * float(interval), 6) if interval else None


def read_frames(path: Path, allow_nan: bool = False) -> Iterator[Frame]:
    """Decode a sequence as it is asked for. A damaged file gives the frames that it has, then raises a UserError.

    Args:
        allow_nan: as in `read_image`.
    """
    suffix = path.suffix.lower()
    with decoding(path):
        if suffix in VIDEO_SUFFIXES:
            from faintsight.core.video import video_frames  # Images need not wait for FFmpeg to load.

            timed: _Timed = video_frames(path)
        else:
            readers = {".npy": _array_frames, ".tif": _tiff_frames, ".tiff": _tiff_frames}
            timed = readers.get(suffix, _animation_frames)(path)
        number = -1
        for number, (pixels, time) in enumerate(timed):
            yield Frame(checked(pixels, f"Frame {number} of {path}", allow_nan), number, time)
        if number < 0:
            raise OSError("it holds no frame")
