import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from faintsight.core.errors import UserError
from faintsight.core.files import atomic, read_json, read_lines, read_yaml, write_csv
from faintsight.core.images import read_image, to_rgb
from faintsight.datamodules.infrared.masks import read_mask
from faintsight.models.infrared.segmenter import normalise
from tests.samples import frame, save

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


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif", "pgm"])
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
