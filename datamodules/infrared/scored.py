"""Reading a folder of predicted masks beside a folder of true ones."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from faintsight.core.errors import DataFaults, UserError, log, some
from faintsight.core.files import find_child, list_files
from faintsight.core.images import IMAGE_SUFFIXES, full_scale, read_image
from faintsight.datamodules.infrared.mask_files import MaskFiles, TruthSettings, survey_files
from faintsight.datamodules.infrared.masks import (
    MaskReading,
    MaskSettings,
    Survey,
    decide,
    levels_of,
    resized,
    values_in,
)
from faintsight.datamodules.manifest import Manifest
from faintsight.datamodules.naming import MASK_SUFFIX, comparable
from faintsight.datamodules.records import Record
from faintsight.datamodules.stated import NameIndex


def _by_name(path: Path, drawings: bool) -> dict[str, Path]:
    if path.is_file():
        return {"": path}
    folder = find_child(path, "masks") or path  # as in the output of predict, or a dataset's root
    shapes = [file for file in list_files(folder, {".json"}) if drawings and b'"shapes"' in file.read_bytes()]
    found: dict[str, Path] = {}
    for file in shapes or list_files(folder, IMAGE_SUFFIXES):
        name = comparable(MASK_SUFFIX.sub("", file.relative_to(folder).with_suffix("").as_posix()))
        if (other := found.setdefault(name, file)) != file:
            raise UserError(f"{other} and {file} are masks of the same image. Remove one of them.")
    if not found:
        raise UserError(f"{folder} holds no images. Give a folder of masks.")
    return found


def _probabilities(pixels: np.ndarray) -> np.ndarray:
    levels = levels_of(pixels)
    return levels / np.float32(65535 if levels.dtype == np.uint16 else full_scale(levels))


def _reading(files: dict[Path, list[Survey]], truth: MaskFiles) -> MaskReading | None:
    """How predictions are read: as the truth if they share its encoding, as masks, or as probabilities, for None."""
    own, true = ([page for pages in found.values() for page in pages] for found in (files, truth.surveys))
    values, reading = values_in(own), truth.reading
    same_background = {str(page.commonest) for page in own} <= {str(page.commonest) for page in true}
    has_targets = not reading.values or not values.isdisjoint(reading.values)
    is_soft = reading.threshold is None and not reading.values
    if not is_soft and values <= values_in(true) and same_background and has_targets:
        return reading
    levels = [value for value in values if not isinstance(value, tuple)]
    if len(levels) < len(values):
        return decide(files, MaskSettings())
    fractions = [level for level in levels if not level.is_integer()]
    if min(levels, default=0) < 0 or (fractions and max(levels) > 1 + 1e-4):
        raise UserError(
            f"The predictions, such as {next(iter(files))}, hold values from {min(levels):g} to {max(levels):g}, which "
            "are no probabilities. If they are logits, save their sigmoid."
        )
    is_binary = all(len(set(page.values) - {0}) < 2 for page in own)
    # Instance numbers count up from 1, each in a flat object; the levels of a faint map come in slopes.
    are_numbers = max(levels, default=0) == len(set(levels) - {0}) and all(page.flat for page in own)
    return MaskReading() if not fractions and (is_binary or are_numbers) else None


def mask_pairs(
    predictions: Path, truth: Path, only: Path | None, settings: TruthSettings
) -> tuple[bool, Iterator[tuple[np.ndarray, np.ndarray]]]:
    """Whether the predictions are probability maps, and each one in [0, 1] with its true mask, at that one's size."""
    predicted, true = _by_name(predictions, drawings=False), _by_name(truth, drawings=True)
    masks, faults = MaskFiles(true.values(), settings, Manifest()), list[str]()
    if only:
        names = {own.name for own in NameIndex([Record(*item) for item in true.items()], truth).listed(only, faults)}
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
    reading = _reading(survey_files(predicted.values(), Manifest()), masks)
    log.info("Targets are %s in the truth, and %s in the predictions.", masks.reading, reading or "probabilities")
    convert: Callable[[np.ndarray], np.ndarray] = reading or _probabilities

    def pairs() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        scaled = []
        for name, path in predicted.items():
            levels = convert(read_image(path)).astype(np.float32)
            mask = masks.read(true[name], shape=levels.shape)
            scaled += [path] * (mask.shape != levels.shape)
            yield resized(levels, mask.shape, path, true[name]), mask
        if scaled:
            log.warning("Predictions scaled to their true mask's size, whose aspect ratio they have: %s.", some(scaled))

    return reading is None, pairs()
