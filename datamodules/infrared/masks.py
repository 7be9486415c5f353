"""What the values of a dataset's masks mean, decided once for all of them, and fitting a mask to a size."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import cv2
import numpy as np
from pydantic import Field, NonNegativeFloat

from faintsight.core.errors import UserError
from faintsight.core.images import full_scale, read_image
from faintsight.core.settings import Settings

ASPECT_TOLERANCE = 0.01
MOST_VALUES = 300  # listed for one file
SMALL_ID = 32  # Beside values up to this, white is more likely a void border than one more class.
_LOSSY = (".jpg", ".jpeg")
_VOC_VOID = (224, 224, 192)
_RING = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_PLACES = np.array([1 << 16, 1 << 8, 1])

Value = float | tuple[int, int, int]  # a grey level or an RGB colour


class MaskSettings(Settings):
    mask_values: Annotated[list[Value], Field(min_length=1)] | None = None  # those that are target
    mask_threshold: NonNegativeFloat | None = None  # or the level above which all are


def _opaque(pixels: np.ndarray) -> np.ndarray:
    """(H, W) grey or (H, W, 3) colour, black where it is transparent."""
    if pixels.ndim == 2:
        return pixels
    colours = pixels[..., :3]
    # Some writers leave the alpha channel of an opaque picture at 0.
    if pixels.shape[2] == 4 and (np.ptp(pixels[..., 3]) or not (pixels[..., 3].any() or np.ptp(colours, (0, 1)).any())):
        painted = pixels[..., 3] > 127
        colours = colours * painted[..., None]
        if not colours.any():
            return painted * np.uint8(255)
    is_grey = np.array_equal(colours[..., 0], colours[..., 1]) and np.array_equal(colours[..., 0], colours[..., 2])
    return np.ascontiguousarray(colours[..., 0]) if is_grey else colours


def levels_of(pixels: np.ndarray) -> np.ndarray:
    """A mask as (H, W) levels: its brightest channel, and 0 where it is transparent."""
    shown = _opaque(pixels)
    if shown.ndim == 2:
        return shown
    brighter = np.maximum(shown[..., 0], shown[..., 1])  # mypy takes minutes over nested ufuncs.
    return np.maximum(brighter, shown[..., 2])


def _value(stored: Any) -> Value:
    """Grey is a level, however it is stored."""
    if not isinstance(stored, list | tuple):
        return float(stored)
    return float(stored[0]) if len(set(stored)) == 1 else (int(stored[0]), int(stored[1]), int(stored[2]))


def _level(value: Value) -> float:
    return max(value) if isinstance(value, tuple) else value


class Survey(NamedTuple):
    """What one mask file holds. Dim pixels are above 0 and up to half of white, and bright ones above that."""

    values: list[Any]  # distinct and ascending; the lowest and highest, if there are very many
    commonest: Any
    white: float
    flat: bool = True  # whether most pixels above 0 have no brighter neighbour
    dim: int = 0  # pixels; this and the rest only of files with both dim and bright ones
    sloped: int = 0  # dim pixels between a brighter and a darker neighbour, as on a soft edge
    bright: int = 0
    uneven: int = 0  # bright pixels beside another bright value
    apart: float = 0  # the highest level, of 1, in any object of 4 or more pixels that has no bright one


def survey(pixels: np.ndarray) -> Survey:
    shown, levels = _opaque(pixels), levels_of(pixels)
    marked = shown[shown.any(2) if shown.ndim == 3 else shown != 0]
    if shown.ndim == 3 and shown.dtype == np.uint8:  # Much quicker than unique rows.
        codes, counts = np.unique(marked @ _PLACES, return_counts=True)
        found = codes[:, None] // _PLACES % 256
    else:
        found, counts = np.unique(marked, axis=0 if shown.ndim == 3 else None, return_counts=True)
    black, half = levels.size - len(marked), full_scale(levels) / 2
    commonest = found[counts.argmax()].tolist() if counts.max(initial=0) > black else 0
    found = np.concatenate([found[: MOST_VALUES // 2], found[MOST_VALUES // 2 :][-MOST_VALUES // 2 :]])
    plain, bright = Survey([0] * (black > 0) + found.tolist(), commonest, 2 * half), levels > half
    if len(found) < 2:
        return plain
    highest, lowest = cv2.dilate(levels, _RING), cv2.erode(levels, _RING)
    plain = plain._replace(flat=bool(4 * np.count_nonzero((levels > 0) & (highest > levels)) < len(marked)))
    if not bright.any() or not (dim := (levels > 0) & ~bright).any():
        return plain
    count, numbers, stats, _ = cv2.connectedComponentsWithStats((levels > 0).view(np.uint8), connectivity=8)
    objects = np.asarray(numbers, np.int32)
    is_apart = (np.bincount(objects[bright], minlength=count) == 0) & (stats[:, cv2.CC_STAT_AREA] >= 4)
    return plain._replace(
        dim=int(dim.sum()),
        sloped=int((dim & (highest > levels) & (lowest < levels)).sum()),
        bright=int(bright.sum()),
        uneven=int((bright & (highest > levels)).sum()),
        apart=float(levels[dim & is_apart[objects]].max(initial=0) / (2 * half)),
    )


def values_in(surveys: Iterable[Survey]) -> set[Value]:
    return {_value(value) for own in surveys for value in own.values}


def _spelt(values: Iterable[Value]) -> str:
    """As they are typed in `data.mask_values`."""
    ordered = sorted(values, key=lambda value: (_level(value), str(value)))
    texts = [str(list(own)).replace(" ", "") if isinstance(own, tuple) else f"{own:g}" for own in ordered]
    return ", ".join(texts if len(texts) <= 12 else [*texts[:8], "...", *texts[-3:]])


@dataclass(frozen=True)
class MaskReading:
    """Which pixels are target: those with one of `values`, or else those above a level."""

    values: tuple[Value, ...] = ()
    threshold: float | None = 0  # None: half of white
    stated: bool = False  # by the user

    def __str__(self) -> str:
        if self.values:
            return f"the values {_spelt(self.values)}"
        return "the pixels above " + ("half of white" if self.threshold is None else f"{self.threshold:g}")

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """(H, W) bool, of a mask as `read_image` gives it."""
        if not self.values:
            levels = levels_of(pixels)
            return levels > (full_scale(levels) / 2 if self.threshold is None else self.threshold)
        shown = np.atleast_3d(_opaque(pixels))
        return np.any([(shown == np.float32(value)).all(2) for value in self.values], axis=0)  # type: ignore[arg-type]

    def truth(self, pixels: np.ndarray, path: Path) -> np.ndarray:
        """The same, but refusing a mask that must have been read the wrong way round."""
        mask = self(pixels)
        if not self.stated and mask.mean() > 0.5:
            raise UserError(
                f"{path} marks most of the frame as target. Save targets in white on black, or name the targets' "
                f"values with data.mask_values=[...]. It holds {_spelt(values_in([survey(pixels)]))}."
            )
        return mask


def _unclear(path: Path, cause: str, values: set[Value]) -> UserError:
    return UserError(
        f"{path} {cause}. The masks hold {_spelt(values)}. Name the values that are target with "
        "data.mask_values=[...], or the level above which all are with data.mask_threshold=LEVEL."
    )


def _stated_reading(settings: MaskSettings, values: set[Value]) -> MaskReading:
    if settings.mask_values and settings.mask_threshold is not None:
        raise UserError("data.mask_values and data.mask_threshold say the same thing in two ways. Leave one out.")
    wanted = tuple(map(_value, settings.mask_values or ()))
    if wanted and values - {0} and values.isdisjoint(wanted):
        raise UserError(f"No mask holds data.mask_values=[{_spelt(wanted)}]. They hold {_spelt(values)}.")
    return MaskReading(wanted, settings.mask_threshold, stated=True)


def decide(files: Mapping[Path, Sequence[Survey]], settings: MaskSettings) -> MaskReading:
    """The reading of a dataset's masks, from the surveys of each file's pages.

    Masks hold labels, of which all but 0 are target, or one class with soft edges, which are cut at half of white.
    """
    surveys = [(path, own) for path, pages in files.items() for own in pages]
    values = values_in(own for _, own in surveys)
    if settings.mask_values or settings.mask_threshold is not None:
        return _stated_reading(settings, values)
    for path, own in surveys:
        if any(_level(value) < 0 or value == _VOC_VOID for value in map(_value, own.values)):
            raise _unclear(path, "seems to mark void pixels", values)
    if lossy := [(path, own) for path, own in surveys if path.suffix.lower() in _LOSSY]:
        held = values_in(own for _, own in lossy)
        if 0 < max(map(_level, held)) < 192 or any(isinstance(own, tuple) and np.ptp(own) > 48 for own in held):
            raise _unclear(
                lossy[0][0], "is a dim or coloured mask that JPEG has blurred; export PNG if you can", values
            )
    mixed = [(path, own) for path, own in surveys if own.dim]
    if not mixed and not any(len(own.values) > 2 for _, own in lossy):
        return MaskReading()
    dim, sloped, bright, uneven = np.sum(
        [(0, 0, 0, 0), *((own.dim, own.sloped, own.bright, own.uneven) for _, own in mixed)], axis=0
    )
    is_noisy = bool(lossy) or uneven > bright / 2
    if is_noisy or sloped >= 0.6 * dim:
        for path, own in surveys:
            peak = max(map(_level, map(_value, own.values))) / own.white
            # 0 and 1 among masks of 0 and 255 would vanish, whereas noise stays near black.
            noise = 0.25 if is_noisy and (own.dim or path.suffix.lower() in _LOSSY) else 0
            if max(own.apart, peak if peak <= 0.5 else 0) > noise:
                raise _unclear(path, "has a dim object, which could be a target of another class or a smudge", values)
        if max(map(_level, values)) < 0.75 * max(own.white for _, own in mixed or lossy):
            raise _unclear((mixed or lossy)[0][0], "has soft edges but no white", values)
        return MaskReading(threshold=None)
    for path, own in mixed:
        levels = {value for value in map(_value, own.values) if not isinstance(value, tuple)}
        if own.white > 1 and own.white in levels and any(0 < level <= SMALL_ID for level in levels):
            raise _unclear(path, f"has class numbers beside {own.white:g}, which often marks void pixels", values)
    if sloped > 0.4 * dim:
        raise _unclear(mixed[0][0], "has dim pixels, which could be soft edges or targets of another class", values)
    return MaskReading()


def read_mask(path: Path) -> np.ndarray:
    """(H, W) bool, of a file that is judged on its own."""
    pixels = read_image(path)
    return decide({path: [survey(pixels)]}, MaskSettings())(pixels)


def resized(pixels: np.ndarray, shape: tuple[int, ...], path: Path, other: Path) -> np.ndarray:
    """The (H, W) pixels of `path` at the size of `other`. Only a scaled copy of the same view can be lined up."""
    height, width = shape
    if pixels.shape == shape:
        return pixels
    if abs(pixels.shape[1] * height / (pixels.shape[0] * width) - 1) > ASPECT_TOLERANCE:
        raise UserError(
            f"{path} is {pixels.shape[1]}x{pixels.shape[0]} but {other} is {width}x{height}. "
            f"Export it at {width}x{height}, or remove the pair."
        )
    scaled = cv2.resize(pixels.astype(np.float32), (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    return scaled.astype(pixels.dtype)
