"""Training on several datasets, and on unlabelled images, without any of them showing what another scores."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from faintsight.core.errors import DataFaults, UserError, log, some
from faintsight.core.files import list_files
from faintsight.core.images import IMAGE_SUFFIXES
from faintsight.datamodules.manifest import Manifest
from faintsight.datamodules.records import Record
from faintsight.datamodules.source import Source


def digests(sources: Sequence[Source[Any]], *splits: str) -> set[str]:
    """The pixel hashes of these splits' images."""
    return {
        digest for source in sources for split in splits if split in source.splits for digest in source.digests(split)
    }


def keep_scored_images_out(sources: Sequence[Source[Any]]) -> None:
    """Drop validation images that any source tests on, and training images that any source scores."""
    for split, scored_in in (("val", ["test"]), ("train", ["val", "test"])):
        scored = digests(sources, *scored_in)
        for source in (source for source in sources if split in source.splits):
            source.drop(split, partial(_is_among, scored), "another dataset scores")


def _is_among(hashes: set[str], record: Record) -> bool:
    return not hashes.isdisjoint(record.digests)


def read_unlabelled(folder: Path, digest_of: Callable[[Path], str], scored: set[str]) -> dict[Path, str]:
    """The images below a folder with their pixel hashes, less those whose hash is in `scored`."""
    if not (paths := list_files(folder, IMAGE_SUFFIXES)):
        raise UserError(f"data.unlabelled={folder} holds no images. Give a folder of images.")
    with Manifest.cached(folder) as manifest:
        hashes = manifest.read(f"unlabelled images, {digest_of.__name__}", [(path,) for path in paths], digest_of)
    if faults := [str(fault) for fault in hashes if isinstance(fault, UserError)]:
        raise DataFaults(faults)
    found = dict(zip(paths, hashes, strict=True))
    if repeats := [path for path, digest in found.items() if digest in scored]:
        if len(repeats) == len(found):
            raise UserError(f"Every image in data.unlabelled={folder} is a validation or test image. Give others.")
        log.warning(
            "Left out %d unlabelled images that are validation or test images: %s.", len(repeats), some(repeats)
        )
    return {path: digest for path, digest in found.items() if digest not in scored}
