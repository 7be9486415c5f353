"""The code of docs/video.md."""

import re
from pathlib import Path

import numpy as np

from faintsight.core.frames import read_frames
from faintsight.models import load, track
from tests.samples import ROOT
from tests.scenes import HEIGHT, WIDTH, view
from tests.videos import write_video

PAGE = (ROOT / "docs/video.md").read_text()


def test_faintsight_and_plain_onnx_runtime_find_the_same_target(cli, capsys):
    sky = np.linspace(60, 90, HEIGHT)[:, None].repeat(WIDTH, 1)
    frames = [view(sky, 0, [(x, 30, 90)])[:60, :90] for x in (40, 44)]
    write_video(Path("flight.mp4"), frames, "libx264", "yuv420p", options={"crf": "5"})
    cli(*re.search(r"faintsight (command=export .*)", PAGE)[1].split())
    printed = []
    for script in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(script, {})
        printed.append(np.loadtxt(capsys.readouterr().out.splitlines()))
    tracked, plain = printed
    np.testing.assert_allclose(tracked, [[0, 0, 1, 40, 30], [1, 0.04, 1, 44, 30]], rtol=0.02)
    np.testing.assert_allclose(plain, tracked[:, 3:], atol=0.3)
    exported = track(read_frames(Path("flight.mp4")), load("exported/model.onnx"))
    np.testing.assert_allclose([(s.id, s.x, s.y) for own in exported for s in own.tracks], tracked[:, 2:], atol=0.1)
