"""Writing small videos in any pixel format."""

from fractions import Fraction

import av
import numpy as np


def planar(counts, layout):
    """A frame of a deep planar format that holds these (H, W) counts, and no colour."""
    frame = av.VideoFrame(*counts.shape[::-1], layout)
    for number, plane in enumerate(frame.planes):
        values = np.full((plane.height, plane.line_size // 2), 1 << (frame.format.components[0].bits - 1))
        if number == 0 or frame.format.is_rgb:
            values[:, : counts.shape[1]] = counts
        plane.update(values.astype(">u2" if frame.format.is_big_endian else "<u2").tobytes())
    return frame


def write_video(path, frames, codec="ffv1", layout=None, milliseconds=None, turn=None, **context):
    """Frames are PyAV's, or (H, W) uint8 arrays."""
    frames = [av.VideoFrame.from_ndarray(own, "gray") if isinstance(own, np.ndarray) else own for own in frames]
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream(codec, 25, width=frames[0].width, height=frames[0].height)
        stream.codec_context.pix_fmt = layout or frames[0].format.name
        for key, value in context.items():
            setattr(stream.codec_context, key, value)
        if milliseconds:
            stream.codec_context.time_base = Fraction(1, 1000)
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        for number, frame in enumerate(frames):
            frame.pts = milliseconds[number] if milliseconds else number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
