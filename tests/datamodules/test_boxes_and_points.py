import json
from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning as pl
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from faintsight.core import video
from faintsight.core.batches import Boxes, RequiredViews
from faintsight.core.errors import UserError
from faintsight.core.frames import read_frames
from faintsight.datamodules.infrared.datamodule import InfraredDataModule
from faintsight.datamodules.infrared.growing import grow_mask
from faintsight.lightning_modules.evaluation import EvaluationModule
from faintsight.models import track
from faintsight.models.infrared.blobs import mask_blobs
from tests.exports import CORNERS, LINE, coco, labelme, write
from tests.samples import TINY_INFRARED, frame, loaded, names, read_infrared, save, scores
from tests.scenes import ground, spot_model, view
from tests.videos import write_video

POINT = [70, 10, 71, 11]
VOC = "<object><name>car</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
CVAT = """<annotations>
<image name="1.jpg" width="100" height="80"><box label="car" xtl="40" ytl="30" xbr="60" ybr="50"/>
<points label="car" points="70.5,10.5"/><polyline label="car" points="1,1;9,9"/></image></annotations>"""
SHAPES = [("car", "rectangle", [[40, 30], [60, 50]]), ("car", "point", [[70.5, 10.5]])]
FORMATS = {
    "mot": {"gt/gt.txt": "1,1,41,31,20,20,1,1,1\r\n1, 2, 71, 11, 1, 1, 1, -1, -1, -1\r\n"},
    "yolo": {"1.txt": f"{LINE}\n0 0.705 0.13125 0 0"},
    "voc": {"1.xml": f"<annotation>{VOC.format(*CORNERS)}{VOC.format(*POINT)}</annotation>"},
    "coco": coco("boxes.json", ["1.jpg"], boxes=[[40, 30, 20, 20], [70.5, 10.5, 0, 0]]),
    "cvat": {"annotations.xml": CVAT},
    "labelme": {"1.json": labelme(SHAPES)},
}


def clip(seed, count=4):
    """Frames, their masks, and MOTChallenge rows of loose boxes."""
    frames, masks = zip(*(frame(100 * seed + index) for index in range(count)), strict=True)
    corners = [mask_blobs(mask).boxes[0] for mask in masks]
    return frames, masks, "".join(f"{n},-1,{x - 1},{y - 1},7,7,1,3,1\n" for n, (x, y, *_) in enumerate(corners, 1))


def write_clips(root, stems="abcde", count=4):
    (root / "videos").mkdir(parents=True)
    for seed, stem in enumerate(stems):
        frames, _, rows = clip(seed, count)
        write_video(root / f"videos/{stem}.mkv", frames)
        write(root, {f"labels/{stem}.txt": rows})
    return root


def write_folders(root, stems="abcde", numbers=range(1, 5)):
    for seed, stem in enumerate(stems):
        frames, _, rows = clip(seed)
        for number, pixels in zip(numbers, frames, strict=True):
            save(root / f"{stem}/img1/{number}.png", pixels)
        write(root, {f"{stem}/gt/gt.txt": rows})
    return root


def write_stacks(root, stems="abcde"):
    for seed, stem in enumerate(stems):
        frames, _, rows = clip(seed)
        write(root, {f"{stem}.txt": rows})
        tifffile.imwrite(root / f"{stem}.tif", np.stack(frames), photometric="minisblack")
    return root


def boxes(*corners):
    count = len(corners)
    return Boxes(np.array(corners, float), np.zeros(count, int), np.zeros(count, bool), np.ones(count))


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_box_and_point(tmp_path, name):
    for split in ("train", "test"):
        write(tmp_path, {f"{split}/{path}": own for path, own in ({"1.jpg": None} | FORMATS[name]).items()})
    for source in (read_infrared(tmp_path), read_infrared(tmp_path, format=name)):
        assert loaded(source, 0)[1].boxes.tolist() == [CORNERS, POINT]
        assert not source.left_out()


def test_labelme_rectangles_are_masks_on_request(tmp_path):
    write(
        tmp_path,
        {
            f"{split}/a.{end}": own
            for split in ("train", "test")
            for end, own in (("jpg", None), ("json", labelme(SHAPES)))
        },
    )
    assert loaded(read_infrared(tmp_path, format="masks"), 0)[1].sum() == 21 * 21 + 1


@pytest.mark.parametrize("writer", [write_clips, write_folders, write_stacks])
def test_sequences_stay_whole_and_lists_may_name_them(tmp_path, writer):
    drawn = read_infrared(writer(tmp_path))
    assert [(len(part), len({own.group for own in part})) for part in drawn.splits.values()] == [
        (12, 3),
        (4, 1),
        (4, 1),
    ]
    listed = read_infrared(write(tmp_path, {"train.txt": "a\nb\ne", "val.txt": "d", "test.txt": "c"}))
    assert not listed.left_out()
    for index, (pixels, mask) in enumerate(zip(*clip(2)[:2], strict=True)):
        image, truth = loaded(listed, index)
        assert np.array_equal(image, pixels)
        assert truth.boxes.tolist() == (mask_blobs(mask).boxes + np.array([-2, -2, 2, 2])).tolist()


@pytest.mark.parametrize("numbers", [range(4), range(8, 12), range(1000, 5000, 1000)])
def test_frames_may_be_numbered_from_anywhere(tmp_path, numbers):
    usual, other = write_folders(tmp_path / "usual"), write_folders(tmp_path / "other", numbers=numbers)
    assert len({read_infrared(root).fingerprint("train") for root in (usual, other)}) == 1


@pytest.mark.parametrize(
    "rows", ["2;1;5.5;6;4;4", "2;1;5,5;6;4;4;;", '"2","1","5.5","6","4","4"', ",,,,,\r\n2,1,5.5,6,4,4\r\n;;;;;"]
)
def test_rows_may_be_saved_by_a_spreadsheet(tmp_path, rows):
    source = read_infrared(write(write_folders(tmp_path, "ab"), {"b/gt/gt.txt": rows, "test.txt": "b"}))
    assert [own.truth.boxes.tolist() for own in source.splits["test"]] == [[], [[4.5, 5, 8.5, 9]], [], []]


def test_rows_may_be_ignored_or_dropped_and_frames_without_one_are_empty(tmp_path):
    rows = "1,1,5,5,4,4,0,1,1\n2,1,5,5,4,4,1,2,1\n2,2,9,9,4,4,1,1,1\n"
    write(write_folders(tmp_path, "ab"), {"b/gt/gt.txt": rows, "b/gt/labels.txt": "drone\nbird", "test.txt": "b"})
    source = read_infrared(tmp_path, rename={"bird": None})
    assert [own.truth.ignored.tolist() for own in source.splits["test"]] == [[True], [False], [], []]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"labels/a.txt": "5,1,5,5,4,4"}, r"a\.txt labels frame 5, which .*a\.mkv lacks"),
        ({"labels/a.txt": "0,1,5,5,4,4"}, r"a\.txt has the line '0,1,5,5,4,4'.* from 1"),
        ({"labels/a.txt": "1,1,5,nan,4,4"}, r"a\.txt has the line"),
        ({"videos/a.mkv": b"junk"}, r"a\.mkv cannot be read as a video"),
        ({"videos/a.mp4": b"junk"}, r"a\.txt could describe .*a\.mkv or .*a\.mp4"),
        ({"other/a.txt": ""}, "both describe"),
    ],
)
def test_faults_name_their_file(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        read_infrared(write(write_clips(tmp_path, "abcd"), files))


def test_a_missing_frame_does_not_shift_the_labels(tmp_path):
    (write_folders(tmp_path) / "a/img1/2.png").unlink()
    with pytest.raises(UserError, match="labels frame 2"):
        read_infrared(tmp_path)


def test_a_class_is_dropped_by_its_number(tmp_path):
    root = write(
        write_folders(tmp_path, "ab"), {"b/gt/gt.txt": "1,1,5,5,4,4,1,2,1\n2,1,5,5,4,4,1,3,1", "test.txt": "b"}
    )
    assert [len(own.targets) for own in read_infrared(root, rename={2: None}).splits["test"]] == [0, 1, 0, 0]


def test_a_folder_with_an_empty_file_of_its_name_shows_no_target(tmp_path):
    (write_folders(tmp_path, "ab") / "b/gt/gt.txt").unlink()
    source = read_infrared(write(tmp_path, {"labels/b.txt": "", "test.txt": "b"}))
    assert [len(own.targets) for own in source.splits["test"]] == [0] * 4


def test_a_video_without_labels_is_accounted_for(tmp_path):
    (write_clips(tmp_path) / "labels/a.txt").unlink()
    assert list(read_infrared(tmp_path).left_out().values()) == [[tmp_path / "videos/a.mkv"]]


def test_a_video_may_have_a_stack_of_masks(tmp_path):
    for seed, stem in enumerate("ab"):
        frames, masks, _ = clip(seed, 5)
        write_video(tmp_path / f"{stem}.mkv", frames)
        tifffile.imwrite(tmp_path / f"{stem}_mask.tif", np.stack(masks), photometric="minisblack")
    source = read_infrared(write(tmp_path, {"test.txt": "b.mkv"}))
    assert names(source)["test"][4] == "b#00004"
    assert np.array_equal(loaded(source, 4)[1], masks[4] > 0)


def test_a_video_is_decoded_twice_at_most_and_not_held_in_memory(tmp_path, monkeypatch):
    opened, decode = [], video.video_frames
    monkeypatch.setattr(video, "video_frames", lambda path: opened.append(path.stem) or decode(path))
    source = read_infrared(write(write_clips(tmp_path, "ab", 12), {"test.txt": "b"}))
    for index in np.random.default_rng(0).permutation(24) % 12:
        assert np.array_equal(loaded(source, index)[0], frame(100 + index)[0])
    assert sorted(opened) == ["a", "b", "b"]
    assert not source.cache.arrays
    assert not source.cache.slots


@pytest.mark.parametrize("label", [(40, 30, 41, 31), (39, 31, 40, 32), (38, 28, 43, 33), (33, 24, 47, 36)])
@pytest.mark.parametrize(("polarity", "sign"), [("bright", 1), ("dark", -1), ("both", -1), ("both", 1)])
def test_a_point_or_a_loose_box_grows_into_its_target_alone(label, polarity, sign):
    y, x = np.mgrid[:64, :80]
    target, clutter = np.hypot(x - 40, y - 30) < 2.5, x > 50
    image = 1000 + sign * (100 * target + 300 * clutter) + np.random.default_rng(0).normal(0, 2, x.shape)
    assert np.array_equal(grow_mask(image.astype(np.float32), boxes(label), polarity), target)


def test_a_bright_speck_in_a_loose_box_is_not_its_target():
    image = np.zeros((64, 80), np.uint8)
    image[29:32, 39:42], image[25, 34] = 100, 150
    assert np.array_equal(grow_mask(image, boxes((33, 24, 47, 36))), image == 100)


@given(st.integers(0, 9), *[st.floats(0, 19.5)] * 2, *[st.floats(0.01, 30)] * 2, st.sampled_from([1, 2, 255]))
def test_any_label_grows_one_blob_near_it(seed, left, top, width, height, levels):
    image = np.random.default_rng(seed).integers(0, levels, (20, 20), np.uint8)
    box = np.minimum([left, top, left + width, top + height], 20)
    (blob,) = mask_blobs(grow_mask(image, boxes(box))).boxes
    assert (blob[:2] <= box[2:] + 2).all()
    assert (blob[2:] >= box[:2] - 2).all()


def test_crops_carry_the_grown_masks(tmp_path):
    data = InfraredDataModule(write_clips(tmp_path), augment={"size": 64, "on_target": 1.0})
    data.setup()
    batch = data.training_set(RequiredViews())[[(0, n, n) for n in range(8)]]
    assert batch.targets.sum((1, 2, 3)).tolist() == [9] * 8
    assert batch.images[batch.targets > 0].min() > batch.images[batch.targets == 0].max()


def test_clips_are_checked_trained_on_tested_and_compared_without_an_iou(cli, tmp_path):
    data = ["experiment=mfeu_folder", f"data.root={write_clips(tmp_path / 'clips')}"]
    cli("command=check", *data, "output=check")
    assert json.loads(Path("check/summary.json").read_text())["objects"] == {"target": 20}
    training = [*data, *TINY_INFRARED, "trainer.max_steps=6", "callbacks=[best,early_stopping,hard_crops]"]
    assert "does not log" in cli(*training, "objective=val/niou", code=2).err
    printed = cli(*training, "data.workers=1", "output=runs/own")
    assert "with val/target_f1" in printed.out + printed.err
    cli(
        "command=test",
        "checkpoint=shipped",
        data[1],
        f"data.test_list={write(tmp_path, {'c': 'c'}) / 'c'}",
        "output=runs/shipped",
    )
    assert scores("runs/shipped") == {"test/pd": 1, "test/false_per_frame": 0, "test/target_f1": 1}
    assert "target F1" in cli("command=report", "runs=runs", "output=report").out
    for file in ("runs/own/metrics.json", "runs/own/history.csv", "runs/shipped/curves.csv", "report/report.md"):
        assert "iou" not in Path(file).read_text().lower()


def test_sequences_are_scored_with_earlier_frames_as_they_are_predicted(tmp_path):
    rock, rows = (90, 70, 80), "".join(f"{n + 1},1,{21 + 2 * n},31,1,1,1,1,1\n" for n in range(24))
    for seed in range(2):
        frames = [view(ground(seed), 0, [(20 + 2 * n, 30, 60 if n < 16 else 30), rock], n) for n in range(24)]
        write_video(tmp_path / f"{seed}.mkv", frames)
        write(tmp_path, {f"{seed}.txt": rows})

    def scored(**inference):
        trainer = pl.Trainer(logger=False, enable_progress_bar=False)
        (data := InfraredDataModule(tmp_path, test_fraction=1)).read(["test"])
        return trainer.test(EvaluationModule(spot_model(**inference)), data, verbose=False)[0]

    alone, followed = scored(), scored(temporal=True)
    assert (alone["test/pd"], followed["test/pd"]) == pytest.approx((16 / 24, 1))
    tracked = [own for seed in "01" for own in track(read_frames(tmp_path / f"{seed}.mkv"), spot_model())]
    assert followed["test/false_per_frame"] == pytest.approx(sum(len(own.tracks) - 1 for own in tracked) / 48)
