"""What `source=` names: a file, a folder or a glob of images and sequences."""

import glob
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from faintsight.core.errors import UserError, some
from faintsight.core.files import is_stray, list_files
from faintsight.core.frames import VIDEO_SUFFIXES, read_frames
from faintsight.core.images import IMAGE_SUFFIXES, SeveralFrames, is_stack, read_image
from faintsight.datamodules.naming import comparable

_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | {".gif"}
# Files that hold frames in a form that is not read, and what to do with them.
_ADVICE = {
    suffix: advice
    for suffixes, advice in {
        ".raw .bin .y16 .yuv": "Bare pixels do not state their size and type. Convert them, for instance with "
        "numpy.save('a.npy', numpy.fromfile('a.raw', '<u2').reshape(-1, HEIGHT, WIDTH)).",
        ".seq .csq .fff .ats .sfmov .ptw .irb": "Export the frames from the camera's software as 16-bit or float TIFF.",
        ".npz .mat .h5 .hdf5 .fits": "Save the frames with numpy.save, as (N, H, W).",
        ".heic .avif .dng .exr": "Convert them to PNG or TIFF.",
        ".m3u8 .m3u .mpd .ffconcat": "Playlists are not followed. Give the videos that they list.",
    }.items()
    for suffix in suffixes.split()
}


class Source(NamedTuple):
    path: Path
    name: str  # the path below the source, for tables
    stem: str  # a relative path without a suffix that no other source has, for the files that are written
    signature: str  # differs once the file, or its stem, has changed
    frames: tuple[Source, ...] = ()  # of a folder that is one sequence

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_SUFFIXES

    def pixels(self) -> Iterable[np.ndarray]:
        """The file's one image, or all its frames."""
        with suppress(SeveralFrames):
            if not self.is_video:
                return [read_image(self.path, allow_nan=True)]
        return (frame.pixels for frame in read_frames(self.path, allow_nan=True))


def _paths(source: Path) -> tuple[Path, list[Path]]:
    if source.is_file():
        return source.parent, [source]
    if source.is_dir():
        return source, list_files(source)
    base = next(parent for parent in source.parents if parent.is_dir())  # Its own name may hold brackets.
    matches = [base / match for match in glob.glob(str(source.relative_to(base)), root_dir=base, recursive=True)]
    files = {path for match in matches for path in (list_files(match) if match.is_dir() else [match])}
    return base, sorted(path for path in files if not any(map(is_stray, path.relative_to(base).parts)))


def describe_passed_over(names: Sequence[str]) -> list[str]:
    """One line for each kind of file that is not read."""
    by_advice = defaultdict(list)
    for name in names:
        by_advice[_ADVICE.get(Path(name).suffix.lower(), "That is no known kind of image or video.")].append(name)
    return [f"Passed over {some(own)}. {advice}" for advice, own in by_advice.items()]


def _is_frame(source: Source) -> bool:
    with suppress(UserError):  # A damaged file is named when it is read.
        return not (source.is_video or is_stack(source.path))
    return True


def _counting_order(source: Source) -> list[str | int]:
    """A key that puts `9.png` before `10.png`."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", source.name)]


def as_sequences(sources: Sequence[Source]) -> list[Source]:
    """The videos and stacks as they are, and each folder's images as one source."""
    results, folders = [], defaultdict(list)
    for source in sources:
        if _is_frame(source):
            folders[str(PurePosixPath(source.name).parent)].append(source)
        else:
            results.append(source)
    for name, files in folders.items():
        signature = hashlib.sha256(ascii([file.signature for file in files]).encode()).hexdigest()[:16]
        results.append(Source(files[0].path.parent, name, name, signature, tuple(sorted(files, key=_counting_order))))
    return results


def find_sources(source: Path) -> tuple[list[Source], list[str]]:
    """The files to predict, and the names of those that are passed over."""
    base, paths = _paths(source)
    names, others = [], []
    for path in paths:
        # A file that is named itself is tried as an image, whatever its suffix.
        if path.suffix.lower() in _SUFFIXES or (path == source and path.suffix.lower() not in _ADVICE):
            names.append(path.relative_to(base))
        else:
            others.append(path.relative_to(base).as_posix())
    if not names:
        refusal = f"{source} names no image or video. Give a file, a folder or a glob such as 'frames/*.png'."
        raise UserError("\n".join([refusal, *describe_passed_over(others)]))
    stems = Counter(comparable(name.with_suffix("").as_posix()) for name in names)
    sources, taken = [], set()
    for name in names:
        stem = name.with_suffix("").as_posix()
        stem += f"_{name.suffix[1:]}" if stems[comparable(stem)] > 1 else ""
        while comparable(stem) in taken:
            stem += "_"
        taken.add(comparable(stem))
        status = (base / name).stat() if (base / name).exists() else (base / name).lstat()  # A link may be dead.
        sources.append(Source(base / name, name.as_posix(), stem, f"{stem} {status.st_size} {status.st_mtime_ns}"))
    return sources, others
