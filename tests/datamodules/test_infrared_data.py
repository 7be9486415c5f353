import functools
import http.server
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

from faintsight.core.errors import UserError
from faintsight.datamodules.infrared import benchmarks
from faintsight.datamodules.infrared.benchmarks import Irstd1k, Mfirst, Sirst
from tests.samples import frame, names, read_infrared, save, write_pairs


def write_lists(folder, **lists):
    folder.mkdir(exist_ok=True)
    for name, text in lists.items():
        (folder / f"{name}.txt").write_bytes(text.encode())


@pytest.fixture
def listed(tmp_path):
    write_lists(write_pairs(tmp_path, "abcd"), train="a\nb", val="c", test="d")
    return tmp_path


def test_the_validation_list_can_be_the_test_list(listed):
    splits = read_infrared(listed, test_list=listed / "val.txt").splits
    found = {split: [record.image.stem for record in records] for split, records in splits.items()}
    assert found["test"] == ["c"]
    assert len(found["val"]) == 1 and sorted(found["train"] + found["val"]) == ["a", "b"]


@pytest.mark.parametrize(
    ("images", "masks", "folder", "lists"),
    [
        (
            "images/{}.png",
            "masks/{}_pixels0.png",
            "idx_427",
            {"train": "a\nb", "val": "c", "trainval": "a\nb\nc", "test": "d"},
        ),
        ("IRSTD1k_Img/{}.png", "IRSTD1k_Label/{}.png", ".", {"trainval": "a\r\nb\r\nc", "test": "\ufeffd\r\n\r\n"}),
        ("Images/{}.BMP", "GT/{}_mask.png", "img_idx", {"train_x": "a.bmp\nB.BMP\nImages\\c.BMP", "test_x": "./d"}),
        ("{}.tif", "{}_gt.png", ".", {"Train": "a\nb\nc", "val": "d"}),
    ],
)
def test_usual_layouts_give_the_same_splits(tmp_path, images, masks, folder, lists):
    write_lists(write_pairs(tmp_path, "abcd", images, masks) / folder, **lists)
    for stray in ("Thumbs.db", "._a.png"):
        (tmp_path / images).with_name(stray).write_text("junk")
    data = read_infrared(tmp_path, val_fraction=0)
    assert names(data) == {"train": ["a", "b", "c"], "val": [], "test": ["d"]}
    assert np.array_equal(data.load(data.splits["test"][0])[1], frame(3)[1] > 0)


@pytest.mark.parametrize("pattern", ["{split}/{role}/{{}}.png", "{role}/{split}/{{}}.png", "{split}_{role}/{{}}.png"])
def test_split_folders_may_reuse_names(tmp_path, pattern):
    for split, seed in (("train", 0), ("test", 9)):
        write_pairs(tmp_path, "ab", *(pattern.format(split=split, role=role) for role in ("images", "masks")), seed)
    assert names(read_infrared(tmp_path, val_fraction=0)) == {
        "train": ["train/a", "train/b"],
        "val": [],
        "test": ["test/a", "test/b"],
    }


def test_without_lists_the_split_follows_split_seed(tmp_path):
    write_pairs(tmp_path, range(20))
    first = names(read_infrared(tmp_path))
    assert [len(part) for part in first.values()] == [14, 2, 4]
    assert (
        names(read_infrared(tmp_path, val_fraction=0))["test"]
        == first["test"]
        != names(read_infrared(tmp_path, split_seed=1))["test"]
    )


def test_mfirst_skips_its_known_damaged_pairs_only(tmp_path):
    write_pairs(tmp_path, ["000238", "000239", "000240"], "training/{}_1.png", "training/{}_2.png")
    write_pairs(tmp_path, ["00000"], "test_org/{}.png", "test_gt/{}.png", 9)
    (tmp_path / "training/000239_1.png").write_bytes(b"")
    assert names(read_infrared(tmp_path, Mfirst, val_fraction=0))["train"] == ["training/000238", "training/000240"]
    (tmp_path / "training/000240_1.png").write_bytes(b"")
    with pytest.raises(UserError, match="000240_1"):
        read_infrared(tmp_path, Mfirst)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda root: (root / "images/b.png").unlink(), r"train.txt names b, but .* has no such image"),
        (lambda root: (root / "masks/b.png").unlink(), r"b.png has no mask"),
        (
            lambda root: (root / "images/b.png").write_bytes((root / "images/b.png").read_bytes()[:99]),
            r"b.png cannot be read",
        ),
        (lambda root: save(root / "masks/b.png", np.zeros((96, 64), np.uint8)), r"b.png is 64x96 but .*b.png is 80x64"),
        (lambda root: save(root / "masks/b.png", 255 - frame(1)[1]), r"b.png marks most of the frame"),
        (lambda root: write_lists(root, test="d\nb"), r"b.png is in both the train split .* and the test split"),
        (lambda root: save(root / "images/b.png", np.dstack([frame(3)[0]] * 3)), r"b.png .*d.png .* the same picture"),
        (
            lambda root: [save(root / f"masks/{n}.png", 0 * frame(0)[1]) for n in "ab"],
            r"Every training mask .* is empty",
        ),
    ],
)
def test_a_fault_is_named(listed, damage, message):
    damage(listed)
    with pytest.raises(UserError, match=message):
        read_infrared(listed)


def test_a_mask_without_its_image_shifts_no_other(tmp_path):
    (write_pairs(tmp_path, "abcde") / "images/b.png").unlink()
    pairs = {sample.name: sample.mask.stem for part in read_infrared(tmp_path).splits.values() for sample in part}
    assert pairs == {name: name for name in "acde"}


def test_a_larger_mask_of_the_same_view_is_lined_up(listed):
    save(listed / "masks/d.png", frame(3)[1].repeat(2, 0).repeat(2, 1))
    data = read_infrared(listed)
    assert np.array_equal(data.load(data.splits["test"][0])[1], frame(3)[1] > 0)


def test_sirst_is_downloaded_and_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("FAINTSIGHT_DATA", str(tmp_path))
    published = write_pairs(tmp_path / "site/sirst-abc", "abc", masks="masks/{}_pixels0.png")
    write_lists(published / "idx_427", train="a", val="b", test="c")
    shutil.make_archive(str(published), "zip", published.parent, published.name)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=published.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for file, message in (("absent.zip", "downloading it failed"), ("sirst-abc.zip", "not the published SIRST")):
            monkeypatch.setattr(benchmarks, "SIRST_URL", f"http://127.0.0.1:{server.server_port}/{file}")
            with pytest.raises(UserError, match=message):
                read_infrared(tmp_path / "sirst", Sirst)
            assert not (tmp_path / "sirst").exists()
        monkeypatch.setattr(benchmarks, "SIRST_SHA256", benchmarks.contents_hash(published))
        with pytest.raises(UserError, match="Check the path"):
            read_infrared(tmp_path / "mistyped/sirts", Sirst)
        assert not (tmp_path / "mistyped").exists()
        assert names(read_infrared(tmp_path / "sirst", Sirst)) == {"train": ["a"], "val": ["b"], "test": ["c"]}
        server.shutdown()


@pytest.mark.parametrize(("kind", "message"), [(Mfirst, "MDvsFA_cGAN"), (Irstd1k, "IRSTD1k_Img")])
def test_a_missing_benchmark_says_what_to_get(kind, message):
    with pytest.raises(UserError, match=message):
        read_infrared(Path("absent"), kind)


@pytest.mark.parametrize(
    ("name", "kind", "images", "targets"), [("sirst", Sirst, 86, 109), ("mfirst", Mfirst, 100, 140)]
)
def test_real_test_splits_hold_their_targets(real_data, name, kind, images, targets):
    test = read_infrared(real_data / name, kind, drop_repeats=True).splits["test"]
    assert (len(test), sum(len(sample.areas) for sample in test)) == (images, targets)


def test_the_download_check_accepts_the_real_sirst(real_data):
    assert benchmarks.contents_hash(real_data / "sirst") == benchmarks.SIRST_SHA256
