"""Reading a folder of predicted masks beside a folder of true ones."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from faintsight.core.errors import DataFaults, UserError, log, some
from faintsight.core.files import find_child, list_files
from faintsight.core.images import IMAGE_SUFFIXES, full_scale
from faintsight.datamodules.infrared.masks import fit_mask, read_levels, read_mask, without_mask_suffix
from faintsight.datamodules.records import Record
from faintsight.datamodules.splits import comparable, listed


def _by_name(path: Path) -> dict[str, Path]:
    if path.is_file():
        return {"": path}
    folder = find_child(path, "masks") or path  # as in the output of predict, or a dataset's root
    found: dict[str, Path] = {}
    for file in list_files(folder, IMAGE_SUFFIXES):
        name = comparable(without_mask_suffix(file.relative_to(folder).with_suffix("").as_posix()))
        if (other := found.setdefault(name, file)) != file:
            raise UserError(f"{other} and {file} are masks of the same image. Remove one of them.")
    if not found:
        raise UserError(f"{folder} holds no images. Give a folder of masks.")
    return found


def _is_graded(path: Path) -> bool:
    levels = read_levels(path)
    return bool(((levels > 0) & (levels < levels.max())).any() or (levels.dtype.kind == "f" and 0 < levels.max() < 1))


def mask_pairs(
    predictions: Path, truth: Path, only: Path | None
) -> tuple[bool, Iterator[tuple[np.ndarray, np.ndarray]]]:
    """Whether the predictions are probability maps, and each one in [0, 1] with its true mask.

    One map with levels between black and its brightest makes all of them probabilities:
    a map that holds only 0 and 1 of 255 is then a faint one, not a binary mask.
    """
    predicted, true = _by_name(predictions), _by_name(truth)
    faults: list[str] = []
    if only:
        names = {record.name for record in listed(only, [Record(*item) for item in true.items()], truth, faults)}
        predicted, true = ({name: path for name, path in own.items() if name in names} for own in (predicted, true))
    faults += [
        f"{predicted[n]} has no mask in {truth}. Add one, or remove the prediction." for n in predicted if n not in true
    ]
    faults += [
        f"{true[name]} has no prediction in {predictions}. "
        "Add one (all black for no target), or name the images to score with data.test_list=FILE."
        for name in true
        if name not in predicted
    ]
    if faults:
        raise DataFaults(faults)
    graded = any(map(_is_graded, predicted.values()))

    def pairs() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        resized = []
        for name, path in predicted.items():
            levels = read_levels(path) if graded else read_mask(path)
            white = 1 if not graded else 65535 if levels.dtype == np.uint16 else full_scale(levels)
            mask = read_mask(true[name])
            resized += [true[name]] * (mask.shape != levels.shape)
            yield levels / np.float32(white), fit_mask(mask, levels.shape, true[name], path)
        if resized:
            log.warning("Masks scaled to their prediction's size, whose aspect ratio they have: %s.", some(resized))

    return graded, pairs()
