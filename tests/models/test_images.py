import os

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from faintsight.core.errors import UserError
from faintsight.core.files import atomic, read_json, read_lines, read_yaml, write_csv
from faintsight.core.images import read_image, rgb_hash, to_rgb
from faintsight.datamodules.infrared.masks import read_mask
from faintsight.reporting.overlays import stretched
from tests.samples import frame, normalise, save

GREY, MASK = frame(0)


def palette(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(colours)
    return image


WAYS = {
    "grey.PNG": GREY,
    "grey.bmp": GREY,
    "grey.pgm": GREY,
    "grey.TIF": GREY,
    "colour [1], é.png": np.dstack([GREY] * 3),
    "alpha.png": np.dstack([GREY] * 3 + [np.full_like(GREY, 255)]),
    "grey alpha.png": Image.fromarray(GREY).convert("LA"),
    "палитра.png": palette(255 - GREY, [255 - index for index in range(256) for _ in range(3)]),
    "full.png": GREY * np.uint16(257),
    "narrow.png": GREY + np.uint16(7000),
    "narrow.pgm": GREY + np.uint16(7000),
    "narrow.tiff": GREY + np.uint16(7000),
    "big endian.tiff": (GREY + np.uint16(7000)).astype(">u2"),
    "grey.gif": GREY,
    "colour.jp2": np.dstack([GREY] * 3),
    "narrow.jp2": GREY + np.uint16(7000),
    "signed.tiff": GREY.astype(np.int32) - 100,
    "kelvin.tif": GREY / np.float32(8) + 290,
}


@pytest.mark.parametrize("name", WAYS)
def test_a_frame_is_the_same_however_it_is_saved(tmp_path, name):
    np.testing.assert_allclose(normalise(read_image(save(tmp_path / name, WAYS[name]))), normalise(GREY), atol=1e-4)


@pytest.mark.parametrize(("name", "kind"), [("a.png", np.uint16), ("a.tif", np.uint16), ("a.tif", np.float64)])
def test_deep_files_keep_their_low_bits(tmp_path, name, kind):
    deep = GREY.astype(kind) + 7000
    cv2.imwrite(str(tmp_path / name), np.dstack([deep] * 3) if kind is np.uint16 else deep)
    np.testing.assert_allclose(normalise(read_image(tmp_path / name)), normalise(GREY), atol=1e-4)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_exif_rotation_is_applied(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = save(tmp_path / f"a.{suffix}", np.rot90(GREY), exif=exif, **({"quality": 100} if suffix == "jpg" else {}))
    np.testing.assert_allclose(read_image(path).astype(int), GREY, atol=2)


MASKS = {
    "0/1": MASK // 255,
    "0/255": MASK,
    "1-bit": MASK > 0,
    "16-bit": MASK * np.uint16(257),
    "16-bit labels": MASK // np.uint16(255),
    "palette": palette(MASK // 255, [0, 0, 0, 128, 0, 0]),
    "rgb": np.dstack([MASK] * 3),
    "blue": np.dstack([0 * MASK, 0 * MASK, MASK]),
    "transparent white": np.dstack([MASK | 255] * 3 + [MASK]),
    "soft": np.maximum(MASK, cv2.dilate(MASK, np.ones((3, 3))) // 3),
}


@pytest.mark.parametrize("kind", MASKS)
def test_a_target_has_nine_pixels_in_every_kind_of_mask(tmp_path, kind):
    assert np.array_equal(read_mask(save(tmp_path / "mask.png", MASKS[kind])), MASK > 0)


@given(
    arrays(st.sampled_from([np.uint8, np.uint16]), array_shapes(min_dims=2, max_dims=2, max_side=9)),
    st.sampled_from(["png", "tif"]),
)
def test_any_frame_comes_back_and_normalises_to_finite_values(tmp_path_factory, pixels, suffix):
    read = read_image(save(tmp_path_factory.getbasetemp() / f"any.{suffix}", pixels))
    assert np.array_equal(read, pixels)
    assert normalise(read).std() == pytest.approx(float(pixels.min() < pixels.max()), abs=1e-3)


def test_colour_is_the_same_at_16_bits_and_as_floats():
    colour = np.dstack([GREY, MASK, GREY])
    assert np.array_equal(to_rgb(colour * np.uint16(257)), colour)
    assert np.array_equal(to_rgb(colour / np.float32(255)), colour)


SCENE = np.clip(np.mgrid[:96, :128].sum(0) * 1.1 + np.random.default_rng(0).normal(5, 4, (96, 128)), 0, 255).round()
DEEP = {"14-bit": (SCENE * 3 + 7000).astype(np.uint16), "celsius": (SCENE / 20 - 5).astype(np.float32)}
FLAWS = {"pixel": np.s_[40, 40], "row": np.s_[0], "two rows": np.s_[50:52], "border": np.s_[:, :30]}


@pytest.mark.parametrize("channels", [1, 3])
def test_a_narrow_deep_image_keeps_its_256_levels(channels):
    deep = np.dstack([SCENE.astype(np.uint16) + 7000] * channels).squeeze()
    np.testing.assert_allclose(to_rgb(deep)[..., 0], (SCENE - SCENE.min()) * 255 / np.ptp(SCENE), atol=0.51)


@pytest.mark.parametrize("convert", [to_rgb, stretched])
@pytest.mark.parametrize("flaw", FLAWS)
@pytest.mark.parametrize(
    ("kind", "value"), [("14-bit", 0), ("14-bit", 65535), ("celsius", -9999), ("celsius", np.nan), ("celsius", np.inf)]
)
def test_no_flaw_decides_the_contrast(convert, flaw, kind, value):
    flawed, good = DEEP[kind].copy(), np.ones(SCENE.shape, bool)
    flawed[FLAWS[flaw]], good[FLAWS[flaw]] = value, False
    expected = (SCENE[good] - SCENE[good].min()) / np.ptp(SCENE[good]) * 255
    np.testing.assert_allclose(convert(flawed)[good][:, 0], expected, atol=1)


@pytest.mark.parametrize("hot", [4096, 65535])
def test_a_hot_pixel_does_not_darken_a_12_bit_photo(hot):
    photo = np.dstack([SCENE, SCENE[::-1], 255 - SCENE])
    deep = (photo * 16 + np.random.default_rng(0).integers(0, 16, photo.shape)).astype(np.uint16)
    deep[0, 0] = hot
    np.testing.assert_allclose(to_rgb(deep)[1:], photo[1:], atol=1)


@given(arrays(st.sampled_from([np.uint16, np.int16]), array_shapes(min_dims=2, max_dims=2, max_side=14)))
def test_8_bits_keep_the_order_of_any_deep_values(pixels):
    grey = to_rgb(pixels if pixels.dtype == np.uint16 else pixels.astype(np.float32))[..., 0]
    assert (np.diff(grey.ravel()[pixels.ravel().argsort()].astype(int)) >= 0).all()


def test_hashes_are_those_that_weights_of_0_2_0_hold():
    ramp = np.arange(48 * 64).reshape(48, 64)
    images = [(ramp % 251).astype(np.uint8), (ramp + 7000).astype(np.uint16), (ramp / 7).astype(np.float32)]
    assert [rgb_hash(image) for image in images] == ["0034f8eff366", "b577fa243d61", "f96733f01c44"]


@pytest.mark.parametrize(
    "array", [GREY, GREY[None], GREY[..., None], np.asfortranarray(GREY), GREY.astype(">i2"), GREY.astype(np.float16)]
)
def test_a_numpy_file_is_a_frame(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    assert np.array_equal(read_image(tmp_path / "a.npy"), GREY)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(5), "shape"),
        (np.zeros((64, 80, 10)), "frames first"),
        (np.zeros((5, 64, 80)), "several frames"),
        (np.zeros((8, 8), complex), "complex"),
    ],
)
def test_a_numpy_file_that_is_no_frame_is_refused(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(UserError, match=cause):
        read_image(tmp_path / "a.npy")


def test_a_pickle_in_a_numpy_file_is_not_loaded(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    np.save(tmp_path / "a.npy", np.array([[Maker()]]))
    with pytest.raises(UserError, match="Python objects"):
        read_image(tmp_path / "a.npy")
    assert not (tmp_path / "made").exists()


def test_a_thumbnail_does_not_make_a_tiff_a_stack(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(GREY)
        tiff.write(GREY[::4, ::4], subfiletype=1)
    assert np.array_equal(read_image(tmp_path / "a.tif"), GREY)


def test_no_data_pixels_pass_only_when_asked_for(tmp_path):
    path = save(tmp_path / "a.tif", np.where(MASK, np.nan, GREY).astype(np.float32))
    assert np.isnan(read_image(path, allow_nan=True)).sum() == 9
    with pytest.raises(UserError, match="NaN"):
        read_image(path)


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif", "pgm", "jp2"])
def test_a_truncated_file_is_named(tmp_path, suffix):
    path = save(tmp_path / f"b.{suffix}", GREY)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(UserError, match=f"b.{suffix} cannot be read"):
        read_image(path)


def test_limits_and_non_finite_pixels_are_refused(tmp_path):
    with pytest.raises(UserError, match="limit"):
        read_image(save(tmp_path / "huge.png", Image.new("1", (8193, 8192))))
    with pytest.raises(UserError, match="NaN"):
        read_image(save(tmp_path / "nan.tif", np.full((4, 4), np.nan, np.float32)))
    with (tmp_path / "huge.json").open("wb") as stream:
        stream.truncate(3 << 30)
    with pytest.raises(UserError, match="limit of 2048 MiB"):
        read_json(tmp_path / "huge.json")


def test_lists_may_have_a_bom_crlf_and_empty_rows(tmp_path):
    (tmp_path / "a.txt").write_bytes("\ufeffa\r\n\r\n  é b \r\nc".encode())
    assert read_lines(tmp_path / "a.txt") == ["a", "é b", "c"]


def test_yaml_cannot_build_objects(tmp_path):
    (tmp_path / "a.yaml").write_text(f"a: !!python/object/apply:os.mkdir ['{tmp_path}/made']")
    with pytest.raises(UserError, match="not plain YAML"):
        read_yaml(tmp_path / "a.yaml")
    assert not (tmp_path / "made").exists()


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="full"), atomic(tmp_path / "a") as partial:
        partial.write_text("ne")
        raise OSError("full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_text_in_a_table_is_no_formula(tmp_path):
    write_csv(tmp_path / "a.csv", ["name", "value"], [("=1+1", -2)])
    assert (tmp_path / "a.csv").read_text().splitlines()[1] == "'=1+1,-2"
