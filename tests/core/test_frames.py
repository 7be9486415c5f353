import socket

import av
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from faintsight.core.errors import UserError
from faintsight.core.frames import read_frames
from faintsight.core.images import SeveralFrames, read_image
from faintsight.core.video import video_writer
from tests.videos import planar, write_video

GREY = np.random.default_rng(0).integers(40, 200, (6, 48, 64), np.uint8)
DEEP = GREY + np.uint16(7000)
BARS = np.array([[220, 30, 30], [30, 200, 60], [40, 60, 210], [10, 10, 10]], np.uint8)[None].repeat(48, 0).repeat(16, 1)


def pixels(path):
    return np.array([frame.pixels for frame in read_frames(path)])


@pytest.mark.parametrize("order", ["le", "be"])
@pytest.mark.parametrize("bits", [9, 10, 12, 14, 16])
@pytest.mark.parametrize("layout", ["gray", "yuv420p", "yuv422p", "yuv444p", "gbrp"])
def test_a_deep_video_keeps_every_level(tmp_path, layout, bits, order):
    counts = GREY[0].astype(np.uint16) - 40  # At 12 bits and more, all are darker than limited range's black.
    path = write_video(tmp_path / "a.nut", [planar(counts, f"{layout}{bits}{order}")], "rawvideo")
    read = pixels(path)[0].reshape(48, 64, -1)[..., 0]
    assert np.array_equal(read >> (0 if layout == "gray" else 16 - bits), counts)


@pytest.mark.parametrize(
    ("layout", "codec", "stored"),
    [
        ("rgb48le", "rawvideo", np.dstack(DEEP[:3])),
        ("rgb48be", "png", np.dstack(DEEP[:3])),
        ("gray", "ffv1", GREY[0]),
        ("grayf32le", "exr", GREY[0] / np.float32(7) + 280),
        ("gbrpf32le", "exr", np.dstack(GREY[:3]) / np.float32(7) - 20),
    ],
)
def test_rgb_and_float_videos_are_exact(tmp_path, layout, codec, stored):
    frame = av.VideoFrame.from_ndarray(stored, layout)
    assert np.array_equal(
        pixels(write_video(tmp_path / ("a.mov" if codec == "exr" else "a.nut"), [frame], codec)), [stored]
    )


@pytest.mark.parametrize("layout", ["yuv420p", "yuv444p10le"])
@pytest.mark.parametrize(("levels", "matrix"), [(1, "ITU601"), (2, "ITU601"), (1, "ITU709"), (2, "ITU709")])
def test_colours_follow_the_stated_range_and_matrix(tmp_path, layout, levels, matrix):
    frame = av.VideoFrame.from_ndarray(BARS, "rgb24").reformat(
        format=layout, dst_colorspace=matrix, dst_color_range=levels
    )
    path = write_video(tmp_path / "a.mkv", [frame], color_range=levels, colorspace={"ITU601": 6, "ITU709": 1}[matrix])
    read = pixels(path)[0]
    np.testing.assert_allclose(read[24, 8::16] / np.iinfo(read.dtype).max * 255, BARS[24, 8::16], atol=4)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_turned_video_is_upright(tmp_path, turns, mirrored):
    frame = av.VideoFrame.from_ndarray(GREY[0], "gray")
    shown = np.rot90(GREY[0], turns)[:, :: -1 if mirrored else 1]
    assert np.array_equal(pixels(write_video(tmp_path / "a.mov", [frame], "png", turn=(90 * turns, mirrored))), [shown])


def test_frames_have_their_own_times(tmp_path):
    path = write_video(tmp_path / "a.mkv", GREY, milliseconds=[500, 540, 580, 900, 910, 2000])
    assert [frame[1:] for frame in read_frames(path)] == list(enumerate([0, 0.04, 0.08, 0.4, 0.41, 1.5]))


@pytest.mark.parametrize("name", ["a.ts", "a.avi", "a.flv", "a.h264", "concat:%d 雾.MP4"])
def test_reordered_frames_come_in_order_from_any_container(tmp_path, name):
    flat = [np.full((48, 64), 50 + 10 * number, np.uint8) for number in range(12)]
    path = write_video(tmp_path / name, flat, "libx264", "yuv420p")
    np.testing.assert_allclose(pixels(path).mean((1, 2, 3)), np.mean(flat, (1, 2)), atol=3)
    np.testing.assert_allclose([frame.time for frame in read_frames(path)], np.arange(12) / 25, atol=1e-3)


def imagej(path, frames, **options):
    tifffile.imwrite(path, frames, imagej=True, byteorder=">", metadata={"axes": "TYX", "finterval": 0.02}, **options)


def pillow(path, frames, **options):
    first, *others = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others, **options)


STACKS = {
    "pages.tif": (DEEP, pillow),
    "lzw.TIFF": (DEEP, lambda *given: pillow(*given, compression="tiff_lzw")),
    "big.tif": (DEEP, lambda *given: tifffile.imwrite(*given, bigtiff=True, byteorder=">")),
    "kelvin.tif": (DEEP / 25, lambda *given: tifffile.imwrite(*given, compression="zlib")),
    "colour.tif": (np.stack([DEEP, DEEP + 1, DEEP + 2], -1), tifffile.imwrite),
    "imagej.tif": (DEEP, imagej),
    "one page.tif": (DEEP, lambda *given: imagej(*given, truncate=True)),
    "stack.npy": (DEEP, np.save),
    "fortran.npy": (np.asfortranarray(DEEP), np.save),
    "animated.png": (GREY, pillow),
}


@pytest.mark.parametrize("name", STACKS)
def test_a_stack_is_read_whole_and_never_as_its_first_frame(tmp_path, name):
    frames, write = STACKS[name]
    write(tmp_path / name, frames)
    np.testing.assert_allclose(pixels(tmp_path / name), frames, rtol=1e-6)
    with pytest.raises(SeveralFrames):
        read_image(tmp_path / name)


def test_a_palette_gif_and_an_imagej_stack_have_times(tmp_path):
    pillow(tmp_path / "a.gif", [BARS, BARS[:, ::-1], BARS], duration=[20, 300, 20])
    assert np.array_equal(
        [frame.pixels[..., :3] for frame in read_frames(tmp_path / "a.gif")], [BARS, BARS[:, ::-1], BARS]
    )
    assert [frame.time for frame in read_frames(tmp_path / "a.gif")] == [0, 0.02, 0.32]
    imagej(tmp_path / "a.tif", DEEP[:2])
    assert [frame.time for frame in read_frames(tmp_path / "a.tif")] == [0, 0.02]


def test_channels_are_not_taken_for_frames(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", DEEP.reshape(3, 2, 48, 64), imagej=True, metadata={"axes": "TCYX"})
    with pytest.raises(UserError, match="2 channels"):
        pixels(tmp_path / "a.tif")


@pytest.mark.parametrize("name", [*STACKS, "a.mkv", "a.avi", "a.mp4"])
@pytest.mark.parametrize("share", [0, 0.5, 0.7])
def test_a_truncated_sequence_is_named_after_its_whole_frames(tmp_path, name, share):
    frames, write = STACKS.get(name, (GREY, write_video))
    write(path := tmp_path / name, frames)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    read = []
    with pytest.raises(UserError, match=name):
        read.extend(frame.pixels for frame in read_frames(path))
    assert read or not share or name not in ("a.mkv", "a.avi", "pages.tif", "imagej.tif", "one page.tif")
    np.testing.assert_allclose(np.ravel(read[:-1]), frames[: len(read[:-1])].ravel(), rtol=1e-6)


def test_frames_past_the_limit_are_refused(tmp_path):
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W8200 H8200 F25:1 Cmono\nFRAME\n")
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.uint8, (2, 8200, 8200))
    tifffile.imwrite(tmp_path / "a.tif", shape=(2, 8200, 8200), dtype=np.uint8)
    for path in tmp_path.iterdir():
        with pytest.raises(UserError, match="limit"):
            pixels(path)


def test_a_playlist_named_as_a_video_opens_nothing(tmp_path):
    write_video(tmp_path / "other.mkv", GREY)
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n"
        for text in (hls, "ffconcat version 1.0\nfile other.mkv\n"):
            (tmp_path / "a.mp4").write_text(text)
            with pytest.raises(UserError, match="playlist"):
                pixels(tmp_path / "a.mp4")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([[0, 0.01, 0.5], [0, 1, 2], [None] * 3]))
def test_a_written_video_keeps_size_colour_and_times(tmp_path_factory, height, width, times):
    path = tmp_path_factory.getbasetemp() / "written.mp4"
    with video_writer(path) as append:
        for time in times:
            append(np.full((height, width, 3), (200, 60, 30), np.uint8), time)
    np.testing.assert_allclose(pixels(path), np.full((3, height, width, 3), (200, 60, 30)), atol=6)
    assert [frame.time for frame in read_frames(path)] == ([0, 0.04, 0.08] if None in times else times)
    with av.open(path) as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.codec_context.pix_fmt) in (("h264", "yuv420p"), ("vp9", "yuv420p"))
