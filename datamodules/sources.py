"""What `source=` names: an image, a folder, a glob or a video."""

import glob
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from faintsight.core.errors import UserError
from faintsight.core.files import is_stray, list_files
from faintsight.core.images import IMAGE_SUFFIXES, MAX_PIXELS
from faintsight.datamodules.splits import comparable

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv"})
_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES


class Source(NamedTuple):
    path: Path
    name: str  # the path below the source, for tables
    stem: str  # a relative path without a suffix that no other source has, for the files that are written

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_SUFFIXES


def _paths(source: Path) -> tuple[Path, list[Path]]:
    if source.is_file():
        return source.parent, [source]
    if source.is_dir():
        return source, list_files(source, _SUFFIXES)
    base = next(parent for parent in source.parents if parent.is_dir())  # Its own name may hold brackets.
    matches = [base / match for match in glob.glob(str(source.relative_to(base)), root_dir=base, recursive=True)]
    files = [path for match in matches for path in (list_files(match, _SUFFIXES) if match.is_dir() else [match])]
    wanted = (
        path
        for path in files
        if path.suffix.lower() in _SUFFIXES and not any(map(is_stray, path.relative_to(base).parts))
    )
    return base, sorted(set(wanted))


def find_sources(source: Path) -> list[Source]:
    base, paths = _paths(source)
    if not paths:
        raise UserError(f"{source} names no image or video. Give a file, a folder or a glob such as 'frames/*.png'.")
    names = [path.relative_to(base) for path in paths]
    stems = Counter(comparable(name.with_suffix("").as_posix()) for name in names)
    sources, taken = [], set()
    for path, name in zip(paths, names, strict=True):
        stem = name.with_suffix("").as_posix()
        stem += f"_{name.suffix[1:]}" if stems[comparable(stem)] > 1 else ""
        while comparable(stem) in taken:
            stem += "_"
        taken.add(comparable(stem))
        sources.append(Source(path, name.as_posix(), stem))
    return sources


class Video:
    def __init__(self, path: Path) -> None:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
        self.path, self.capture = path, cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
        if not self.capture.isOpened():
            raise UserError(f"{path} cannot be read as a video. Replace it with a whole copy, or remove it.")
        if self.capture.get(cv2.CAP_PROP_FRAME_WIDTH) * self.capture.get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
            raise UserError(f"{path} has frames of more than the limit of {MAX_PIXELS:,} pixels. Scale it down.")
        self.fault: str | None = None  # set once the frames are read
        self.fps = self.capture.get(cv2.CAP_PROP_FPS) or 25.0
        # 16-bit grey, as thermal cameras record it, would otherwise be cut to its top 8 bits.
        if int(self.capture.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT)) == int.from_bytes(b"Y1\0\x10", "little"):
            self.capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)

    def frames(self) -> Iterator[np.ndarray]:
        stated, count = self.capture.get(cv2.CAP_PROP_FRAME_COUNT), 0
        while (frame := self.capture.read()[1]) is not None:
            count += 1
            yield frame if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        self.capture.release()
        if not count:
            raise UserError(f"{self.path} holds no readable frame. Replace it with a whole copy, or remove it.")
        # Some containers only estimate their length.
        if count < 0.9 * stated - 2:
            self.fault = f"{self.path} ends after {count} of its {stated:.0f} frames. Replace it with a whole copy."
