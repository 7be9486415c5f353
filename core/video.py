"""Reading video files and streams and writing files with PyAV, at the bit depth that they have."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from faintsight.core.addresses import SCHEMES
from faintsight.core.errors import UserError
from faintsight.core.files import atomic
from faintsight.core.images import refuse_too_large

DEFAULT_FPS = 25
MAX_SIDE = 16384  # of a video that is written
# FFmpeg picks the format by a file's content. None of these can name another file or an address, as a playlist does.
_SELF_CONTAINED = "mov,matroska,avi,asf,flv,mpeg,mpegts,mpegvideo,m4v,h264,hevc,mjpeg,mxf,nut,ogg,yuv4mpegpipe"
_TICK = Fraction(1, 90000)


class _Damaged(UserError):
    """Frames are missing, which a live stream gets over."""


class _Pixels:
    """From a decoded frame to an upright array: (H, W) or (H, W, 3) RGB; uint8, uint16 or float32."""

    def __init__(self, first: av.VideoFrame) -> None:
        self.to_rgb, self.to_planes = VideoReformatter(), VideoReformatter()
        matrix = first.side_data.get("DISPLAYMATRIX")  # type: ignore[call-overload]
        self.turn = np.eye(2) if matrix is None else np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        pixels, ((a, b), (c, d)) = self._stored(frame), self.turn.tolist()
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]

    def _stored(self, frame: av.VideoFrame) -> np.ndarray:
        layout = frame.format
        if layout.name.startswith("gray") or "f32" in layout.name or "f16" in layout.name:
            return frame.to_ndarray()
        if not layout.is_bayer and layout.components[0].bits <= 8:
            return self._converted(frame, "rgb24")
        if not layout.is_rgb:
            # Raw counts in the luma plane use its whole range, which a conversion to RGB would clip.
            planes = self.to_planes.reformat(
                frame, format="yuv444p16le", src_color_range=frame.color_range, dst_color_range=frame.color_range
            ).to_ndarray()
            if all(int(np.ptp(planes[..., chroma])) <= 256 for chroma in (1, 2)):
                return planes[..., 0]
        return self._converted(frame, "rgb48le")

    def _converted(self, frame: av.VideoFrame, layout: str) -> np.ndarray:
        return self.to_rgb.reformat(
            frame, format=layout, src_color_range=frame.color_range, dst_color_range="JPEG"
        ).to_ndarray()


def _stated_seconds(container: Any, stream: Any) -> float:
    """The length that the header states; 0 for formats where FFmpeg can only estimate it."""
    name = container.format.name.partition(",")[0]
    if name == "avi":
        return float(stream.frames * stream.time_base)
    return (container.duration or 0) / av.time_base if name in ("mov", "matroska", "flv") else 0


def _decoded(container: Any, stream: Any, path: Path | str, interval: float) -> Iterator[av.VideoFrame]:
    """All frames that can be decoded. Damage is raised after the last of them."""
    stated, end, count, damaged = _stated_seconds(container, stream), 0.0, 0, False
    for packet in container.demux():
        if (start := packet.pts if packet.pts is not None else packet.dts) is not None:
            until = float((start + (packet.duration or 0)) * packet.time_base)
            interval = max(interval, until - end) if count else interval  # The last frame may last as long as any.
            end = max(end, until)
        if packet.stream is stream:
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                damaged |= count > 0  # A recorded stream may well begin before its first key frame.
                continue
            damaged |= packet.is_corrupt or any(frame.is_corrupt or frame.decode_error_flags for frame in frames)
            count += len(frames)
            yield from frames
    if end < stated - 1.5 * interval:
        raise _Damaged(f"{path} ends after {end:.2f} of its {stated:.2f} seconds. Replace it with a whole copy.")
    if damaged:
        raise _Damaged(f"{path} has damaged or missing frames. Replace it with a whole copy.")


def _timed_frames(container: Any, path: Path | str) -> Iterator[tuple[np.ndarray, float]]:
    stream: Any = container.streams.best("video")
    if stream is None or stream.codec_context is None:
        raise UserError(f"{path} holds no video that FFmpeg can decode. Convert it, or remove it.")
    refuse_too_large(Path(path), stream.codec_context.width * stream.codec_context.height)
    interval = 1 / float(stream.guessed_rate or DEFAULT_FPS)
    # AVI stores the order of decoding only, which B-frames make differ from that of showing.
    unstamped = container.format.name == "avi" and stream.codec_context.has_b_frames
    to_pixels, seconds, last = None, 0.0, None
    for frame in _decoded(container, stream, path, interval):
        refuse_too_large(Path(path), frame.width * frame.height)
        stamp = None if unstamped else frame.best_effort_timestamp
        if to_pixels is None:
            to_pixels = _Pixels(frame)
        elif stamp is not None and last is not None and stamp > last:
            seconds += float((stamp - last) * stream.time_base)
        else:  # Bare streams have no time stamps, and those of joined recordings start again.
            seconds += interval
        last = stamp
        yield to_pixels(frame), round(seconds, 6)


def video_frames(path: Path) -> Iterator[tuple[np.ndarray, float]]:
    """A local file's frames, each with its seconds since the first. Those before a fault are given before it raises."""
    options = {"protocol_whitelist": "file", "format_whitelist": _SELF_CONTAINED}
    try:
        with av.open(f"file:{path}", container_options=options) as container:
            yield from _timed_frames(container, path)
    except av.FFmpegError as error:
        raise UserError(
            f"{path} cannot be read as a video ({error.strerror}). Replace it with a whole copy, or remove it. "
            "For a playlist, give the files that it lists."
        ) from error


def url_frames(url: str, name: str, timeout: float) -> Generator[tuple[np.ndarray, float | None]]:
    """One connection's frames: a recording's with their seconds, and a live stream's without.

    Args:
        name: what messages call the URL. FFmpeg's own errors hold all of it, so none is passed on.
        timeout: seconds of silence that end the connection.

    Raises:
        ConnectionError: when the connection fails, or a live stream ends.
    """
    scheme, _, rest = url.partition(":")
    if scheme.lower() not in SCHEMES:
        raise UserError(f"{name} is no known kind of stream. Give a path, or a URL of {', '.join(SCHEMES)}.")
    options = {
        "protocol_whitelist": ",".join([*SCHEMES, "tls"]),
        "format_whitelist": f"{_SELF_CONTAINED},rtsp,rtp,mpjpeg,live_flv,jpeg_pipe",
        "analyzeduration": "500000",  # microseconds
    }
    if scheme.lower().startswith("rtsp"):
        options["rtsp_flags"] = "prefer_tcp"  # A lost UDP packet smears the picture, which looks like targets.
    cause, is_recording = "the stream ended", False
    try:
        with av.open(f"{scheme.lower()}:{rest}", container_options=options, timeout=timeout) as container:
            is_recording = bool(container.duration)
            for pixels, seconds in _timed_frames(container, name):
                yield pixels, seconds if is_recording else None
        if is_recording:
            return
    except av.ExitError:
        cause = f"no answer in {timeout:g} seconds"
    except av.FFmpegError as error:
        cause = str(error.strerror)
    except _Damaged:
        if is_recording:
            raise
    raise ConnectionError(cause)


def _add_stream(container: Any, height: int, width: int) -> Any:
    """Browsers play 4:2:0 colour. H.264 has that for even sides only, and VP9, which is slower, for any."""
    if max(height, width) > MAX_SIDE:
        raise UserError(
            f"An overlay video has at most {MAX_SIDE} pixels a side, not {width}x{height}. Set overlays=false."
        )
    if height % 2 or width % 2 or "libx264" not in av.codecs_available:
        codec, options = "libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "24", "b": "0"}
    else:
        codec, options = "libx264", {"preset": "ultrafast", "crf": "23"}
    stream = container.add_stream(codec, DEFAULT_FPS, options, width=width, height=height, pix_fmt="yuv420p")
    stream.time_base = stream.codec_context.time_base = _TICK
    stream.codec_context.colorspace, stream.codec_context.color_range = 6, 1  # BT.601 and limited, as converted
    return stream


@contextmanager
def video_writer(path: Path) -> Iterator[Callable[[np.ndarray, float | None], None]]:
    """Give a function that appends an (H, W, 3) uint8 RGB frame, at its time in seconds or else at 25 a second.

    The MP4 file has the size of the first frame, and appears once it is whole. It needs at least one frame.
    """
    with (
        atomic(path) as partial,
        av.open(f"file:{partial}", "w", "mp4", container_options={"movflags": "faststart"}) as container,
    ):
        stream, last, reformatter = None, -1, VideoReformatter()

        def append(pixels: np.ndarray, seconds: float | None) -> None:
            nonlocal stream, last
            if seconds is None:
                seconds = float(last * _TICK) + 1 / DEFAULT_FPS if stream else 0
            stream = stream or _add_stream(container, *pixels.shape[:2])
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame = reformatter.reformat(frame, stream.codec_context.width, stream.codec_context.height, "yuv420p")
            frame.time_base = _TICK
            frame.pts = last = max(round(seconds / _TICK), last + 1)
            container.mux(stream.encode(frame))

        yield append
        container.mux(stream.encode())  # type: ignore[union-attr]
