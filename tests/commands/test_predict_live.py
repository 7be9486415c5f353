"""`command=predict` on streams from a loopback server and on a mocked camera, and the tracks in its files."""

import base64
import csv
import json
import os
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faintsight.core import streams
from faintsight.core.addresses import redacted
from faintsight.core.batches import Detections
from faintsight.core.frames import read_frames
from faintsight.models import create_model
from faintsight.models.fog.detector import Detector
from faintsight.models.weights import read_card, save_weights
from tests.samples import save
from tests.scenes import ground, spot_model, view
from tests.videos import write_video

PASSWORD = "hunter2"
GROUND = ground()


def table(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def picture(number):
    """A target that flies to the right."""
    return view(GROUND, 0, [(20 + number % 90, 40, 70)], number)


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)


def rows_so_far():
    return len(table("found/targets.csv")) if Path("found/targets.csv").exists() else 0


@pytest.fixture
def predict(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "PAUSE_SECONDS", 0.02)
    monkeypatch.setenv("FAINTSIGHT_CONCEALED_URL", "")
    save_weights(tmp_path / "spots.safetensors", spot_model().card, {})
    return lambda *keys, **code: cli("command=predict", "checkpoint=spots.safetensors", "output=found", *keys, **code)


@pytest.fixture
def serve():
    """Start a server that asks for the password, and has each function in turn answer one request. Give its URL."""
    answers = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] != f"Basic {base64.b64encode(f'me:{PASSWORD}'.encode()).decode()}":
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="camera"')
                self.end_headers()
            elif answers:
                answers.pop(0)(self)
            else:
                self.send_error(503)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield lambda *own: answers.extend(own) or f"http://me:{PASSWORD}@127.0.0.1:{server.server_port}/live"
        server.shutdown()


def motion_jpeg(numbers, then=lambda: None):
    def answer(request):
        request.send_response(200)
        request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        request.end_headers()
        for number in numbers:
            jpeg = cv2.imencode(".jpg", picture(number))[1].tobytes()
            request.wfile.write(
                b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)
            )
            time.sleep(0.02)
        then()

    return answer


def assert_secret(*said):
    assert not any(PASSWORD in text for text in said)
    assert not [path for path in Path().rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]


def test_a_stream_is_tracked_broken_resumed_and_given_up(predict, serve):
    early = []
    url = serve(
        motion_jpeg(range(20), lambda: (wait_for(rows_so_far), early.append(rows_so_far()))),
        lambda request: request.send_error(503),
        motion_jpeg(range(20, 40)),
    )
    _, out, err = predict(f"source={url}", "inference.retry_seconds=0.5", code=2)
    assert all(words in out for words in ("Trying again for 0.5 seconds", "is back after"))
    assert "did not come back in 0.5 seconds" in err
    rows, facts = table("found/targets.csv"), json.loads(Path("found/prediction.json").read_text())
    assert 0 < early[0] < len(rows) == 40 - facts["dropped_frames"]
    assert {(row["image"], row["track"]) for row in rows} == {(url.replace(f"me:{PASSWORD}", "***"), "1")}
    assert [float(row["x"]) - int(row["frame"]) for row in rows] == pytest.approx([20] * len(rows), abs=1)
    assert np.all(np.diff([float(row["time"]) for row in rows]) >= 0)
    assert len(list(read_frames(Path("found/overlays/stream.mp4")))) == len(rows)
    assert_secret(out, err)


def test_a_recordings_url_is_read_whole_and_ends(predict, serve, monkeypatch):
    data = write_video(Path("a.mkv"), [picture(number) for number in range(12)]).read_bytes()

    def answer(request):
        request.send_response(200)
        request.send_header("Content-Length", str(len(data)))
        request.end_headers()
        request.wfile.write(data)

    monkeypatch.setenv("CAMERA_URL", serve(answer))
    said = predict("source='${oc.env:CAMERA_URL}'")
    assert [float(row["time"]) for row in table("found/targets.csv")] == pytest.approx(np.arange(12) / 25)
    assert_secret(said.out, said.err)


def test_a_stream_that_cannot_be_opened_names_the_cause_but_no_password(predict, cli, serve):
    url = serve()
    said = [
        predict(f"source={url.replace('me:', 'you:')}", code=2).err,
        predict(f"source={url.replace('http', 'ftp')}", code=2).err,
        predict(f"sorce={url}?a=b", code=2).err,
        cli("command=predict", f"source={url}?a=b&token={PASSWORD}", "--cfg", "job", "--resolve").out,
        cli("command=calibrate", f"source={url}", "false_per_frame=1", code=2).err,
    ]
    for text, words in zip(said, ("401", "no known kind of stream", "sorce", "token=***", "Record"), strict=True):
        assert words in text
    assert not Path("found").exists()
    assert_secret(*said)


@given(st.text(st.characters(min_codepoint=33, max_codepoint=126), max_size=8))
def test_no_part_of_any_password_is_shown(middle):
    secret = f"ZZ{middle}ZZ"
    for url in (f"rtsp://me:{secret}@host/a", f"srt://host:9?a=1&passphrase={secret.replace('&', '')}"):
        assert "ZZ" not in redacted(url) == redacted(redacted(url))


class Camera:
    """Far faster than the model."""

    opened, frames = [], [np.dstack([picture(number)] * 3) for number in range(2)]

    def __init__(self, index):
        self.index, self.count = index, 0
        self.opened.append(self)

    def isOpened(self):
        return self.index == 1

    def read(self):
        time.sleep(0.0002)
        self.count += 1
        return True, self.frames[self.count % 2]

    def release(self):
        self.opened.remove(self)


def test_a_fast_camera_drops_frames_and_ctrl_c_keeps_the_rows(predict, monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    handler = signal.getsignal(signal.SIGINT)
    assert "camera 0 cannot be opened" in predict("source=0", code=2).err
    user = threading.Thread(target=lambda: (wait_for(lambda: rows_so_far() > 5), os.kill(os.getpid(), signal.SIGINT)))
    user.start()
    out = predict("source=1").out
    user.join()
    rows, dropped = table("found/targets.csv"), json.loads(Path("found/prediction.json").read_text())["dropped_frames"]
    assert {(row["image"], row["track"]) for row in rows} == {("camera 1", "1")}
    assert dropped >= int(rows[-1]["frame"]) + 1 - len(rows) > 0
    assert f"busy: {dropped}." in out
    assert len(list(read_frames(Path("found/overlays/stream.mp4")))) == len(rows) > 5
    assert (Camera.opened, signal.getsignal(signal.SIGINT)) == ([], handler)
    assert "already holds files" in predict("source=1", code=2).err


def test_a_video_has_tracks_times_and_trails_unless_temporal_is_off(predict):
    write_video(Path("a.mkv"), [picture(3 * number) for number in range(15)])
    for name, setting, track in (("on", "null", "1"), ("off", "false", "")):
        predict("source=a.mkv", f"inference.temporal={setting}", f"output={name}")
        assert [list(row.items())[-2:] for row in table(f"{name}/targets.csv")] == [
            [("track", track), ("time", str(number / 25))] for number in range(15)
        ]
        behind = list(read_frames(Path(name, "overlays/a.mp4")))[-1].pixels[38:43, 25:45]
        assert (np.ptp(behind, axis=2).max() > 40) == bool(track)


def test_each_folder_of_frames_is_a_sequence_in_counting_order(predict):
    for number in range(8, 12):
        for folder in "ab":
            save(Path(f"in/{folder}/{number}.png"), picture(number))
    Path("in/b/10.png").write_text("broken")
    np.save("in/a/stack.npy", [picture(0), picture(1)])
    for _ in range(2):
        assert "10.png cannot be read" in predict("source=in", "inference.temporal=true", code=2).err
        assert [(row["image"], row["frame"], row["track"]) for row in table("found/targets.csv")] == [
            *[("a/stack.npy", frame, "1") for frame in "01"],
            *[(f"a/{8 + frame}.png", str(frame), "1") for frame in range(4)],
            *[(f"b/{8 + frame}.png", str(frame), "1") for frame in (0, 1, 3)],
        ]
    assert len(list(Path("found/masks").rglob("*.png"))) == 7


def test_boxes_are_tracked_by_class_from_the_listed_score(cli, monkeypatch):
    model = create_model("three_encoder", ["car", "bus"], inference={"size": 64}, backbone="test_resnet", width=16)
    save_weights(Path("model.safetensors"), model.card, model.network.state_dict())

    def boxes(_, images):
        left = int(images[0].flat[0]) if images else 0
        corners = np.array([[left, 10, left + 30, 40.0]] * 3)
        return [Detections(corners, np.array([0.9, 0.8, 0.1]), np.array([1, 0, 0] if left == 20 else [0, 1, 0]))] * len(
            images
        )

    monkeypatch.setattr(Detector, "predict", boxes)
    np.save("a.npy", [np.full((64, 96), left, np.uint8) for left in (0, 10, 20)])
    cli("command=predict", "checkpoint=model.safetensors", "source=a.npy", "output=found")
    assert {(row["class"], row["track"]) for row in table("found/detections.csv")} == {("car", "1"), ("bus", "2")}
    assert [box.get("track") for box in json.loads(Path("found/detections.json").read_text())[-3:]] == [2, 1, None]


def test_a_calibrated_threshold_is_not_lowered_for_confirmed_tracks(predict, cli):
    np.save("a.npy", [picture(0), picture(1)])
    cli("command=calibrate", "checkpoint=spots.safetensors", "source=a.npy", "false_per_frame=0", "output=quiet")
    assert read_card(Path("quiet")).inference["faint_odds"] == 1
