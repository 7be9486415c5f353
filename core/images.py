"""The one image reader, and conversions between the pixel formats that it gives."""

import hashlib
import logging
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tokenize import TokenError
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from faintsight.core.errors import UserError
from faintsight.core.files import atomic

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp", ".jp2", ".npy"})
STACK_SUFFIXES = frozenset({".tif", ".tiff", ".npy"})
MAX_PIXELS = 8192 * 8192
FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "PPM", "WEBP", "JPEG2000", "GIF")  # Pillow's names
_DECODING_ERRORS = (OSError, EOFError, SyntaxError, ValueError, TypeError, LookupError, ArithmeticError, RuntimeError)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # A damaged file is named by its UserError.


class SeveralFrames(UserError):
    """The file is a sequence, which `core.frames.read_frames` reads."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} holds several frames. Save each frame as a file of its own.")


def refuse_too_large(path: Path, pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise UserError(f"{path} has more than the limit of {MAX_PIXELS:,} pixels (8192x8192). Cut it into parts.")


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises into a message that names the file."""
    try:
        yield
    except FileNotFoundError as error:
        raise UserError(f"{path} does not exist. Restore it, or remove it from its list.") from error
    except Image.DecompressionBombError:
        refuse_too_large(path, MAX_PIXELS + 1)
    except (*_DECODING_ERRORS, struct.error, zlib.error, TokenError, cv2.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"{path} cannot be read ({cause}). Replace it with a whole copy, or remove it.") from error


def map_array(path: Path) -> np.ndarray:
    """A `.npy` file, memory-mapped as (N, H, W) or (N, H, W, C). Pickled objects are refused, not loaded."""
    array: np.ndarray = np.lib.format.open_memmap(path, "r")
    if array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4)):
        array = array[None]
    # Frames more than twice as tall as wide are more likely (H, W, N), which is how MATLAB stacks them.
    elif not array.size or not (
        (array.ndim == 3 and array.shape[1] <= 2 * array.shape[2]) or array.shape[3:] in ((1,), (3,), (4,))
    ):
        raise UserError(
            f"{path} has the shape {array.shape}. Save one frame as (H, W) or (H, W, 3), and a sequence with its "
            "frames first: (N, H, W), (N, H, W, 3), or (N, H, W, 1) if they are over twice as tall as wide."
        )
    refuse_too_large(path, array.shape[1] * array.shape[2])
    return array


def full_pages(tiff: Any) -> Iterator[Any]:
    """The pages of a `tifffile.TiffFile` that are frames, and no thumbnails, overviews or transparency masks."""
    return (page for page in tiff.pages if not (page.is_reduced or page.is_mask))


def stated_pages(tiff: Any) -> int:
    """The frames that the first page announces. Above 4 GiB, ImageJ writes no other page, only their pixels."""
    if tiff.is_imagej:
        return int(tiff.imagej_metadata.get("images", 1))
    return int(tiff.series[0].size // tiff.pages.first.size) if tiff.pages.first.is_shaped else 1


def _check_tiff(path: Path) -> None:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        refuse_too_large(path, tiff.pages.first.imagewidth * tiff.pages.first.imagelength)
        if len(list(islice(full_pages(tiff), 2))) > 1 or stated_pages(tiff) > 1:
            raise SeveralFrames(path)


def is_stack(path: Path) -> bool:
    """Whether this is a TIFF or `.npy` file of several frames."""
    with decoding(path):
        if path.suffix.lower() == ".npy":
            return len(map_array(path)) > 1
        try:
            if path.suffix.lower() in STACK_SUFFIXES:
                _check_tiff(path)
        except SeveralFrames:
            return True
        except ValueError:  # Another format under TIFF's suffix, which `read_image` may know.
            pass
    return False


def _decode_deep(path: Path) -> np.ndarray:
    """Decode what Pillow would cut to 8 bits or cannot open: deep colour and 64-bit floats."""
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if pixels is None:
        raise OSError("truncated, or not an image")
    return pixels[..., ::-1] if pixels.ndim == 3 else pixels


def upright_pixels(image: Image.Image) -> np.ndarray:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode in ("L", "RGB", "RGBA", "F") or image.mode.startswith("I"):
        return np.asarray(image)
    return np.asarray(image.convert("L" if image.mode == "1" else "RGBA"))


def _decode(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        if len(frames := map_array(path)) > 1:
            raise SeveralFrames(path)
        return np.array(frames[0])
    try:
        image = Image.open(path, formats=FORMATS)
    except UnidentifiedImageError:
        if path.suffix.lower() in (".tif", ".tiff"):
            _check_tiff(path)
            return _decode_deep(path)
        raise OSError("not a PNG, JPEG, JPEG 2000, BMP, TIFF, PGM, WebP or GIF image") from None
    with image:
        refuse_too_large(path, image.width * image.height)
        animated = getattr(image, "is_animated", False)
        if image.format == "TIFF":
            if animated or 270 in image.tag_v2:  # type: ignore[attr-defined]  # 270: the description
                _check_tiff(path)
        elif animated and image.format != "MPO":  # A camera's JPEG may carry a preview.
            raise SeveralFrames(path)
        if image.mode.startswith("RGB") and (
            image.format == "JPEG2000" or any(f"{m};16" in str(image.tile) for m in ("RGB", "RGBA", "LA"))
        ):
            return _decode_deep(path)
        return upright_pixels(image)


def read_image(path: Path, allow_nan: bool = False) -> np.ndarray:
    """Decode a file, upright, at its own bit depth.

    Args:
        allow_nan: pass NaN and infinite pixels on, to a caller that repairs them.

    Returns:
        (H, W), (H, W, 3) RGB or (H, W, 4) RGBA; uint8, uint16 or float32.
    """
    with decoding(path):
        pixels = _decode(path)
    return checked(pixels, str(path), allow_nan)


def checked(pixels: np.ndarray, name: str, allow_nan: bool = False) -> np.ndarray:
    """Refuse arrays that are not images, and give the rest in a type that OpenCV takes."""
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.size == 0 or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))):
        raise UserError(f"{name} has the shape {pixels.shape}. Give (H, W), or (H, W, 3) in RGB order.")
    if pixels.dtype.kind not in "buif":
        raise UserError(f"{name} holds values of the type {pixels.dtype}. Give integers or floats.")
    native = pixels.dtype.newbyteorder("=")
    with np.errstate(over="ignore"):  # A no-data value of float64 becomes infinite.
        pixels = np.ascontiguousarray(pixels, dtype=native if native in (np.uint8, np.uint16) else np.float32)
    if pixels.dtype.kind == "f" and not (np.any if allow_nan else np.all)(np.isfinite(pixels)):
        raise UserError(f"{name} holds NaN or infinite values. Fill those pixels, for instance with the median.")
    return pixels


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """(H, W) luminance, at the same bit depth."""
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def full_scale(pixels: np.ndarray) -> float:
    """The value that stands for white: 1, or the top of the fewest of 8 to 16 bits that hold the image."""
    if pixels.dtype == np.uint8:
        return 255.0
    top = float(pixels.max())
    return next((white for white in (1.0, 255.0, 1023.0, 4095.0, 16383.0, 65535.0) if top <= white), top)


def _sample(pixels: np.ndarray) -> np.ndarray:
    step = max(2, min(pixels.shape[:2]) // 128)
    return pixels[::step, ::step].astype(np.float32)


def scene_range(pixels: np.ndarray) -> tuple[float, float]:
    """The darkest and brightest values of the scene, without bad pixels, bad rows, a flat border and NaN."""
    # The median removes spots and lines. A border that remains lies at one of the two extremes.
    smooth = cv2.medianBlur(np.fmax(_sample(pixels), -np.inf), 3)[1:-1, 1:-1]
    smooth = smooth[np.isfinite(smooth)]
    scene = smooth[(smooth > smooth.min(initial=np.inf)) & (smooth < smooth.max(initial=-np.inf))]
    low, high = float(scene.min(initial=np.inf)), float(scene.max(initial=-np.inf))
    if low < high:
        reach = (high - low) / 4  # The scene's own fine detail lies a little beyond its median.
        kept = pixels[(pixels >= low - reach) & (pixels <= high + reach)]
    else:
        kept = pixels[np.isfinite(pixels)]
    return float(kept.min()), float(kept.max())


def to_8_bits(pixels: np.ndarray, black: float, white: float) -> np.ndarray:
    """The values from `black` to `white`, spread over 0 to 255. NaN becomes black."""
    inside = np.fmin(np.fmax(pixels, np.float32(black)), np.float32(white))
    return np.rint((inside - np.float32(black)) * np.float32(255 / (white - black or 1))).astype(np.uint8)


def _black_and_white(pixels: np.ndarray) -> tuple[float, float]:
    """A photo, or an 8-bit picture saved deeper, keeps its brightness. Any other image is stretched."""
    low, high = scene_range(pixels)
    sample = _sample(pixels)
    levels = np.unique(sample[(sample >= low) & (sample <= high)])
    white = full_scale(np.array(high))
    if low == high or (low >= 0 and len(np.unique(to_8_bits(levels, 0, white))) == len(levels) > 1):
        return 0, white
    if low >= 0 and sample.ndim == 3 and (sample[..., 0] != sample[..., 1])[np.isfinite(sample[..., 0])].any():
        # A hot pixel just above a photo's white lies within the scene's range, and must not add two bits.
        white = full_scale(np.quantile(np.fmin(np.fmax(sample, low), high), 0.999, method="lower"))
        if high - low > white / 8:
            return 0, white
    return low, high


def to_rgb(pixels: np.ndarray, stretch: bool = True) -> np.ndarray:
    """(H, W, 3) uint8.

    Args:
        stretch: keep a deep image's contrast. Otherwise `full_scale` is white, as for the detectors of release 0.2.0.
    """
    pixels = pixels if pixels.ndim == 2 else pixels[..., :3]
    if pixels.dtype != np.uint8 and stretch:
        pixels = to_8_bits(pixels, *_black_and_white(pixels))
    elif pixels.dtype != np.uint8:
        pixels = np.rint(pixels.clip(0) * (255 / full_scale(pixels))).astype(np.uint8)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else np.ascontiguousarray(pixels)


def write_image(path: Path, pixels: np.ndarray) -> None:
    """Write grey or RGB pixels in the format that the suffix names."""
    ordered = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    with atomic(path) as partial:
        if path.suffix.lower() == ".npy":
            with partial.open("wb") as stream:
                np.save(stream, pixels)
        else:
            partial.write_bytes(cv2.imencode(path.suffix, ordered)[1].tobytes())


def pixel_hash(pixels: np.ndarray) -> str:
    """A short name for an image's content, whatever file it came from."""
    digest = hashlib.sha256(str(pixels.shape).encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()[:12]


def rgb_hash(pixels: np.ndarray) -> str:
    """The hash of a detector's image, from `read_image`. Weights store it, so it does not depend on `stretch`."""
    return pixel_hash(to_rgb(pixels, stretch=False))
