"""`command=predict` on sequences and mixed folders, and when it is stopped."""

import csv
import json
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from filelock import FileLock

from faintsight.core.frames import read_frames
from faintsight.core.images import read_image
from faintsight.models import create_model
from faintsight.models.weights import save_weights
from faintsight.reporting import prediction_folder
from tests.samples import command, save
from tests.videos import planar, write_video


def table(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def sky(x=40, height=64, width=96):
    """An 8-bit frame with a target at (x, 30)."""
    rows, columns = np.mgrid[:height, :width]
    spot = 90 * np.exp(-((rows - 30) ** 2 + (columns - x) ** 2) / 5)
    return (60 + rows / 4 + spot + np.random.default_rng(x).normal(0, 2, spot.shape)).astype(np.uint8)


def places(folder):
    return [(row["image"], row["frame"], round(float(row["x"]) / 10)) for row in table(f"{folder}/targets.csv")]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def inputs(tmp_path):
    save(tmp_path / "in/a.png", sky())
    for name in "bc":
        write_video(tmp_path / f"in/{name}.mkv", [sky(x) for x in (20, 30, 40)])
    return ["command=predict", "source=in"]


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    """Untrained weights, whose boxes score about 0.01."""
    torch.manual_seed(0)
    model = create_model(
        "three_encoder", ["car"], inference={"size": 96, "stretch": True}, backbone="test_resnet", width=16
    )
    save_weights(
        path := tmp_path_factory.mktemp("detector") / "model.safetensors", model.card, model.network.state_dict()
    )
    return f"checkpoint={path}"


@pytest.fixture
def interrupt(monkeypatch):
    """Have Ctrl-C come once, when this many frames were added."""

    def after(count):
        add, calls = prediction_folder.PredictionFolder.add, []

        def adding(*arguments):
            add(*arguments)
            calls.append(1)
            if len(calls) == count:
                raise KeyboardInterrupt

        monkeypatch.setattr(prediction_folder.PredictionFolder, "add", adding)
        return calls

    return after


def test_every_kind_of_file_is_read_or_named(cli, tmp_path):
    deep, folder = [sky(x) + np.uint16(2000) for x in (20, 50)], tmp_path / "in"
    for name in ("still.jp2", "still.gif"):
        save(folder / name, sky())
    np.save(folder / "still.npy", sky())
    np.save(folder / "stack.npy", deep)
    tifffile.imwrite(folder / "stack.tif", np.array(deep))
    write_video(folder / "clip.ts", [sky(20), sky(50)], "libx264", "yuv420p", options={"crf": "5"})
    for layout in ("gray12le", "gray14le", "yuv420p16le"):
        write_video(folder / f"{layout}.mkv", [planar(frame, layout) for frame in deep])
    expected = [(path.name, "", 4) for path in folder.glob("still.*")] + [
        (path.name, *place) for path in folder.iterdir() if path.stem != "still" for place in (("0", 2), ("1", 5))
    ]
    deep[0].tofile(folder / "c.raw")
    (folder / "notes.txt").write_text("sunny")
    said = cli("command=predict", "source=in", "output=found").out
    assert sorted(places("found")) == sorted(expected)
    assert all(words in said for words in ("c.raw. Bare pixels", "notes.txt"))
    assert json.loads(Path("found/prediction.json").read_text())["passed_over"] == ["c.raw", "notes.txt"]
    assert "numpy.fromfile" in cli("command=predict", "source=in/c.raw", code=2).err


def test_the_overlay_of_an_odd_deep_stack_has_its_size_and_contrast(cli):
    frames = np.array([sky(height=63, width=95)] * 2) + np.uint16(7000)
    frames[:, 0] = 0
    np.save("a.npy", frames)
    cli("command=predict", "source=a.npy", "output=found")
    shown = np.array([frame.pixels for frame in read_frames(Path("found/overlays/a.mp4"))])
    assert shown.shape == (2, 63, 95, 3)
    assert shown[:, -8:].mean() - shown[:, 2:10].mean() > 60  # The scene's 13 levels of 7000 would be half of one.


def test_a_truncated_video_keeps_its_frames_and_stays_a_fault(cli, inputs):
    Path("in/b.mkv").write_bytes(Path("in/b.mkv").read_bytes()[:-4500])
    for _ in range(2):
        assert "b.mkv ends after" in cli(*inputs, "output=found", code=2).err
        assert [name[0] + frame for name, frame, _ in places("found")] == ["a", "b0", "c0", "c1", "c2"]


@pytest.mark.parametrize("task", ["infrared", "fog"])
def test_ctrl_c_keeps_finished_inputs_and_the_same_command_goes_on(cli, inputs, interrupt, detector, task):
    inputs += [detector, "inference.threshold=0.001"] if task == "fog" else []
    cli(*inputs, "output=unbroken")
    added = interrupt(6)
    assert "2 of 3 files are done" in cli(*inputs, "output=found", code=130).out
    assert {row["image"] for row in table(next(Path("found").glob("*.csv")))} == {"a.png", "b.mkv"}
    assert sorted(path.name for path in Path("found/overlays").iterdir()) == ["a.jpg", "b.mp4"]
    if task == "fog":
        assert json.loads(Path("found/detections.json").read_text())[-1]["file_name"] == "b.mkv"
    cli(*inputs, "output=found")
    assert len(added) == 6 + 3
    assert contents("found") == contents("unbroken")


def test_without_output_a_stopped_prediction_goes_on_and_a_finished_one_is_left_alone(cli, inputs, interrupt):
    interrupt(6)
    cli(*inputs, code=130)
    (stopped,) = Path("runs").iterdir()
    cli(*inputs, "inference.threshold=0.4")
    assert len(places(stopped)) == 4
    assert f"done already in {stopped}" in cli(*inputs).out
    assert len(places(stopped)) == 7
    cli(*inputs)
    assert len(list(Path("runs").iterdir())) == 3


def test_a_killed_prediction_goes_on(cli, inputs):
    write_video(Path("in/c.mkv"), [sky()] * 40)
    with subprocess.Popen(command(*inputs, "output=found"), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(Path("found/overlays").glob(".partial-*-c.mp4")):
            time.sleep(0.005)
        process.send_signal(signal.SIGSTOP)
        try:
            assert "another process" in cli(*inputs, "output=found", code=2).err
        finally:
            process.kill()
    assert len(places("found")) == 4
    for name, torn in {"targets.csv": "c.mkv,0,4", "done.jsonl": '{"name": "c.'}.items():
        with Path("found", name).open("a") as file:
            file.write(torn)
    cli(*inputs, "output=found")
    assert places("found")[4:] == [("c.mkv", str(frame), 4) for frame in range(40)]
    assert not list(Path("found").rglob(".partial-*"))


def test_another_prediction_into_the_same_output_is_refused(cli, inputs, detector):
    cli(*inputs, "output=found")
    before = contents("found")
    shutil.copytree("in", "copy")
    for change, cause in {
        "source=copy": "source=",
        detector: "weights=",
        "inference.threshold=0.4": "inference.threshold=0.5",
        "overlays=false": "overlays=",
    }.items():
        assert cause in cli(*inputs, change, "output=found", code=2).err
    write_video(Path("in/b.mkv"), [sky()])
    assert "b.mkv, which has changed" in cli(*inputs, "output=found", code=2).err
    assert contents("found") == before


def test_two_predictions_that_start_together_do_not_share_an_output(cli, inputs):
    Path("found").mkdir()
    with FileLock("found/.lock"):
        assert "another process" in cli(*inputs, "output=found", code=2).err


def test_a_mended_file_is_added_and_an_edited_table_is_kept(cli, inputs):
    Path("in/d.png").write_text("broken")
    cli(*inputs, "output=found", code=2)
    save(Path("in/d.png"), sky(70))
    cli(*inputs, "output=found")
    assert places("found")[7:] == [("d.png", "", 7)]
    Path("found/targets.csv").write_text("my notes")
    assert "targets.csv has changed" in cli(*inputs, "output=found", code=2).err
    assert Path("found/targets.csv").read_text() == "my notes"


def test_the_threshold_decides_which_boxes_are_listed_and_drawn(cli, inputs, detector):
    cli("command=predict", "source=in/a.png", detector, "output=default")
    scores = [box["score"] for box in json.loads(Path("default/detections.json").read_text())]
    assert (0.001 < max(scores) < 0.3, table("default/detections.csv")) == (True, [])
    cli("command=predict", "source=in/a.png", detector, "inference.threshold=0.001", "output=low")
    assert [float(row["score"]) for row in table("low/detections.csv")] == scores
    coloured = [np.ptp(read_image(Path(name, "overlays/a.jpg")), axis=2).max() > 50 for name in ("default", "low")]
    assert coloured == [False, True]


def test_a_deep_image_gives_the_boxes_of_its_8_bit_twin(cli, detector, tmp_path):
    ramp = np.tile(np.linspace(0, 255, 96).astype(np.uint8), (64, 1))
    deep = ramp + np.uint16(7000)
    save(tmp_path / "in/deep.png", deep)
    save(tmp_path / "in/plain.png", ramp)
    cli("command=predict", "source=in", detector, "output=found")
    boxes = [(box["bbox"], box["score"]) for box in json.loads(Path("found/detections.json").read_text())]
    assert boxes
    assert boxes[: len(boxes) // 2] == boxes[len(boxes) // 2 :]


def test_another_task_or_network_than_the_weights_have_is_refused(cli, inputs, detector):
    assert "infrared task" in cli(*inputs, "experiment=fog_folder", "checkpoint=shipped", code=2).err
    assert "holds model=three_encoder, not fcos" in cli(*inputs, detector, "model=fcos", code=2).err
    assert not Path("runs").exists()
