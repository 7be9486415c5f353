import csv
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from faintsight.datamodules.infrared.masks import read_mask
from faintsight.models import SHIPPED, load
from tests.samples import frame, save, scores


def table(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def test_scoring_predicted_masks_gives_the_test_scores(cli, infrared_run, infrared_root):
    cli("command=predict", f"checkpoint={infrared_run}", f"source={infrared_root}/test/images", "output=found")
    cli("command=score", "predictions=found", f"truth={infrared_root}/test", "output=scored")
    assert scores("scored") == pytest.approx(scores(infrared_run, "test/"), abs=0.002)


def test_scoring_predicted_boxes_gives_the_test_scores(cli, fog_run, fog_root):
    cli("command=predict", f"checkpoint={fog_run}", f"source={fog_root}/test", "inference.bf16=false", "output=found")
    cli("command=score", "predictions=found/detections.json", f"truth={fog_root}/test.json", "output=scored")
    assert scores("scored")["test/map50"] == pytest.approx(scores(fog_run)["test/map50_at_beta_0"], abs=0.002)
    assert len(list(Path("found/overlays").iterdir())) == 11


def test_equal_stems_stay_apart_and_a_bad_file_stops_nothing(cli, infrared_run, tmp_path):
    written = {"a.png": "a_png", "a.BMP": "a_BMP", "deep/a.png": "deep/a", "=雾 [1], b.tif": "=雾 [1], b"}
    for seed, name in enumerate(written):
        save(tmp_path / "in [x]" / name, frame(seed)[0])
    (tmp_path / "in [x]/broken.png").write_text("no image")
    (tmp_path / "in [x]/._a.png").write_text("junk")
    error = cli("command=predict", f"checkpoint={infrared_run}", "source=in [x]", "output=found", code=2).err
    assert ("broken.png" in error, "._a" in error) == (True, False)
    for seed, stem in enumerate(written.values()):
        assert read_mask(tmp_path / f"found/masks/{stem}.png")[frame(seed)[1] > 0].mean() > 0.7
    assert {row["image"] for row in table("found/targets.csv")} == {"a.png", "a.BMP", "deep/a.png", "'=雾 [1], b.tif"}
    (tmp_path / "in [x]/broken.png").unlink()
    cli("command=predict", f"checkpoint={infrared_run}", "source=in [x]/**/*.png", "output=globbed")
    assert {row["image"] for row in table("globbed/targets.csv")} == {"a.png", "deep/a.png"}


@pytest.mark.parametrize("depth", [cv2.CV_8U, cv2.CV_16U])
def test_a_video_gives_a_video_and_a_row_per_frame(cli, infrared_run, depth):
    options = [cv2.VIDEOWRITER_PROP_DEPTH, depth, cv2.VIDEOWRITER_PROP_IS_COLOR, 0]
    writer = cv2.VideoWriter("clip.mkv", cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"FFV1"), 10, (80, 64), options)
    for seed in range(6):
        writer.write(frame(seed)[0] if depth == cv2.CV_8U else frame(seed)[0] + np.uint16(6912))
    writer.release()
    cli("command=predict", f"checkpoint={infrared_run}", "source=clip.mkv", "output=found")
    found = [[float(row[key]) for key in ("frame", "y", "x")] for row in table("found/targets.csv")]
    np.testing.assert_allclose(found, [[seed, *np.argwhere(frame(seed)[1]).mean(0)] for seed in range(6)], atol=0.6)
    assert cv2.VideoCapture("found/overlays/clip.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 6


@pytest.mark.parametrize("run", ["infrared_run", "fog_run"])
def test_an_exported_model_scores_the_same(cli, request, run):
    folder = request.getfixturevalue(run)
    cli("command=export", f"checkpoint={folder}", "output=exported")
    root = request.getfixturevalue(run.replace("run", "root"))
    cli("command=test", "checkpoint=exported/model.onnx", f"data.root={root}", "output=scored")
    expected = {key: value for key, value in scores(folder, "test/").items() if "beta" not in key}
    assert {key: scores("scored")[key] for key in expected} == pytest.approx(expected, abs=0.002)
    # Taller than MCSAM's window, which the graph was not traced with.
    tall = (
        np.random.default_rng(0).normal(size=(704, 32, load(folder).channels)) * np.linspace(0, 3, 704)[:, None, None]
    )
    exported, original = (load(path, bf16=False).run([tall]) for path in ("exported/model.onnx", folder))
    np.testing.assert_allclose(exported[0][-1], original[0][-1], atol=1e-3)


def test_the_shipped_model_needs_no_checkpoint(cli, tmp_path):
    rows, columns = np.mgrid[:200, :260]
    spot = 90 * np.exp(-((rows - 70) ** 2 + (columns - 180) ** 2) / 5)
    image = (60 + rows / 4 + spot + np.random.default_rng(0).normal(0, 2, spot.shape)).astype(np.uint8)
    cli("command=predict", f"source={save(tmp_path / 'sky.png', image)}", "output=found")
    ((row,), (target,)) = table("found/targets.csv"), load()(image).targets
    assert (float(row["x"]), float(row["y"]), target.x, target.y) == pytest.approx((180, 70) * 2, abs=0.7)
    assert sum(path.stat().st_size for path in SHIPPED.parent.iterdir()) < 8e6
    (fast,) = load("shipped_fast")(image).targets
    assert (fast.x, fast.y) == pytest.approx((180, 70), abs=0.7)


def test_predicting_does_not_wait_for_training_libraries_to_load():
    code = "import sys, faintsight.commands.predict; print({'pytorch_lightning', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_shipped_model_scores_as_its_card_says(cli, real_data):
    cli("command=test", "checkpoint=shipped", "data=sirst", f"data.root={real_data}/sirst", "output=scored")
    assert (scores("scored")["test/iou"], scores("scored")["test/pd"]) == pytest.approx((0.710, 0.991), abs=0.001)


def test_the_real_time_model_scores_as_its_card_says(cli, real_data):
    cli("command=test", "checkpoint=shipped_fast", "data=sirst", f"data.root={real_data}/sirst", "output=scored")
    assert (scores("scored")["test/iou"], scores("scored")["test/pd"]) == pytest.approx((0.662, 0.991), abs=0.001)
