"""Reading false-colour frames back into the order of their temperatures."""

import functools

import cv2
import numpy as np

from faintsight.core.errors import log
from faintsight.core.images import to_grey

# Those whose luminance does not follow the temperature. That of iron, hot or inferno does, and needs no help.
PALETTES = {
    "jet": cv2.COLORMAP_JET,
    "turbo": cv2.COLORMAP_TURBO,
    "rainbow": cv2.COLORMAP_RAINBOW,
    "cool": cv2.COLORMAP_COOL,
}
COLOURFUL = 60  # mean difference between a pixel's strongest and weakest channel, of 255
NEAR = 14.0  # mean distance in RGB from a palette that compression explains
_BITS = 6


def _colours(name: str) -> np.ndarray:
    """(256, 3) RGB from cold to hot."""
    colours = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], PALETTES[name])[0, :, ::-1].astype(np.float32)
    return colours[::-1] if name == "rainbow" else colours  # OpenCV's starts at red.


def _nearest(pixels: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The palette's nearest level to each of (N, 3) colours, and its distance."""
    distances, levels = cv2.batchDistance(pixels.astype(np.float32), _colours(name).copy(), cv2.CV_32F, K=1)
    return levels[:, 0].astype(np.uint8), distances[:, 0]


@functools.cache
def _lookup(name: str) -> np.ndarray:
    """The level of every colour, at `_BITS` bits a channel."""
    centres = (np.indices((1 << _BITS,) * 3).reshape(3, -1).T + 0.5) * (256 >> _BITS) - 0.5
    log.warning("Frames in the %s palette are read back as temperatures.", name)
    return _nearest(centres, name)[0].reshape((1 << _BITS,) * 3)


@functools.cache
def _tell_of_unknown_palette() -> None:
    log.warning(
        "Frames in false colour are read by their luminance, which holds only if brighter colours are hotter. If "
        "targets are missed, record in white-hot, or set inference.polarity=both."
    )


def _sample(pixels: np.ndarray) -> np.ndarray:
    return pixels[:: pixels.shape[0] // 16 + 1, :: pixels.shape[1] // 16 + 1, :3].reshape(-1, 3)


def is_false_colour(pixels: np.ndarray) -> bool:
    return pixels.ndim == 3 and pixels.dtype == np.uint8 and bool(np.ptp(_sample(pixels), axis=1).mean() > COLOURFUL)


def temperatures(pixels: np.ndarray) -> np.ndarray:
    """(H, W) values that rise with the temperature: a known palette's levels, or else the luminance."""
    if not is_false_colour(pixels):
        return to_grey(pixels)
    distance, name = min((float(_nearest(_sample(pixels), name)[1].mean()), name) for name in PALETTES)
    if distance > NEAR:
        _tell_of_unknown_palette()
        return to_grey(pixels)
    return _lookup(name)[tuple(np.moveaxis(pixels[..., :3] >> (8 - _BITS), 2, 0))]
