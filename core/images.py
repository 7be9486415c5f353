"""The one image reader, and conversions between the pixel formats that it gives."""

import hashlib
import struct
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import IMAGELENGTH, IMAGEWIDTH, ImageFileDirectory_v2

from faintsight.core.errors import UserError
from faintsight.core.files import atomic

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp"})
MAX_PIXELS = 8192 * 8192
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "PPM", "WEBP")


def _too_large(path: Path) -> UserError:
    return UserError(f"{path} has more than the limit of {MAX_PIXELS:,} pixels (8192x8192). Cut it into parts.")


def _decode_deep(path: Path) -> np.ndarray:
    """Decode what Pillow would cut to 8 bits or cannot open: deep colour and 64-bit floats."""
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if pixels is None:
        raise OSError("truncated, or not an image")
    return pixels[..., ::-1] if pixels.ndim == 3 else pixels


def _tiff_pixels(path: Path) -> int:
    with path.open("rb") as stream:
        tags = ImageFileDirectory_v2(stream.read(8))
        stream.seek(tags.next)
        tags.load(stream)
        return int(tags.get(IMAGEWIDTH, 0) * tags.get(IMAGELENGTH, 0))


def _decode(path: Path) -> np.ndarray:
    try:
        image = Image.open(path, formats=_FORMATS)
    except UnidentifiedImageError:
        if path.suffix.lower() in (".tif", ".tiff"):
            if _tiff_pixels(path) > MAX_PIXELS:
                raise _too_large(path) from None
            return _decode_deep(path)
        raise OSError("not a PNG, JPEG, BMP, TIFF, PGM or WebP image") from None
    with image:
        if image.width * image.height > MAX_PIXELS:
            raise _too_large(path)
        if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
            raise UserError(f"{path} holds several pages. Save each frame as a file of its own.")
        if image.mode.startswith("RGB") and any(f"{m};16" in str(image.tile) for m in ("RGB", "RGBA", "LA")):
            return _decode_deep(path)
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode in ("L", "RGB", "RGBA", "F") or image.mode.startswith("I"):
            return np.asarray(image)
        return np.asarray(image.convert("L" if image.mode == "1" else "RGBA"))


def read_image(path: Path) -> np.ndarray:
    """Decode a file, upright, at its own bit depth.

    Returns:
        (H, W), (H, W, 3) RGB or (H, W, 4) RGBA.
    """
    try:
        pixels = _decode(path)
    except FileNotFoundError as error:
        raise UserError(f"{path} does not exist. Restore it, or remove it from its list.") from error
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except (OSError, SyntaxError, ValueError, IndexError, struct.error, cv2.error) as error:
        raise UserError(f"{path} cannot be read ({error}). Replace it with a whole copy, or remove it.") from error
    return checked(pixels, str(path))


def checked(pixels: np.ndarray, name: str) -> np.ndarray:
    """Refuse arrays that are not images, and give the rest in a type that OpenCV takes."""
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.size == 0 or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))):
        raise UserError(f"{name} has the shape {pixels.shape}. Give (H, W), or (H, W, 3) in RGB order.")
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise UserError(f"{name} holds NaN or infinite values. Fill those pixels, for instance with the median.")
    native = pixels.dtype.newbyteorder("=")
    return np.ascontiguousarray(pixels, dtype=native if native in (np.uint8, np.uint16) else np.float32)


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """(H, W) luminance, at the same bit depth."""
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def full_scale(pixels: np.ndarray) -> float:
    """The value that stands for white: 1, or the top of the fewest of 8 to 16 bits that hold the image."""
    if pixels.dtype == np.uint8:
        return 255.0
    top = float(pixels.max())
    return next((white for white in (1.0, 255.0, 1023.0, 4095.0, 16383.0, 65535.0) if top <= white), top)


def to_rgb(pixels: np.ndarray) -> np.ndarray:
    """(H, W, 3) uint8."""
    colour = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels[..., :3]
    if colour.dtype != np.uint8:
        colour = np.rint(colour.clip(0) * (255 / full_scale(colour))).astype(np.uint8)
    return np.ascontiguousarray(colour)


def write_image(path: Path, pixels: np.ndarray) -> None:
    """Write grey or RGB pixels in the format that the suffix names."""
    ordered = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    with atomic(path) as partial:
        partial.write_bytes(cv2.imencode(path.suffix, ordered)[1].tobytes())


def pixel_hash(pixels: np.ndarray) -> str:
    """A short name for an image's content, whatever file it came from."""
    digest = hashlib.sha256(str(pixels.shape).encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()[:12]
