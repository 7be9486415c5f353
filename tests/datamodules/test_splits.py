"""What a dataset states comes first, draws keep groups whole, and every file is accounted for."""

import json
import logging
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faintsight.core.errors import UserError, log
from faintsight.datamodules.fog.folder import FoggedCoco
from faintsight.datamodules.groups import assign_groups
from faintsight.datamodules.inventory import Inventory
from faintsight.datamodules.naming import split_mentioned
from faintsight.datamodules.records import Record
from faintsight.datamodules.splits import SplitSettings, divide
from tests.exports import BOX, LINE, coco, counts, write, yolo
from tests.samples import names, read_fog, read_infrared, write_pairs


@pytest.fixture
def notices(monkeypatch):
    told, handler = [], logging.Handler()
    handler.emit = lambda record: told.append(record.getMessage())
    monkeypatch.setattr(log, "handlers", [handler])
    return told


def divided(folder, record_names, **keys):
    records = [Record(name, folder / f"{name}.png") for name in record_names]
    assign_groups(records)
    return names(divide(records, SplitSettings(root=folder, **keys), Inventory(folder), []))


@pytest.mark.parametrize(
    "description",
    [
        "train: a/images\nval: b/images\ntest: c/images",
        "path: ../datasets/gone\ntrain: [a/images]\nval: /content/x/b/images\ntest: ..\\c\\images",
        "Train: a\rValidation: b\rTest: held.txt",
    ],
)
def test_data_yaml_states_the_splits(tmp_path, description):
    files = yolo("a/images/{}", "012") | yolo("b/images/{}", "34") | yolo("c/images/{}", "5")
    write(tmp_path, files | {"data.yaml": f"{description}\nnames: [car]", "held.txt": "./c/images/5.jpg"})
    assert names(read_fog(tmp_path)) == {"train": ["a/0", "a/1", "a/2"], "val": ["b/3", "b/4"], "test": ["c/5"]}


@pytest.mark.parametrize("val", ["images/train", "../test/images"])
def test_a_stated_split_that_is_the_training_split_or_is_missing_is_drawn(tmp_path, notices, val):
    write(tmp_path, yolo("images/train/{}", "abcde") | {"data.yaml": f"train: images/train\nval: {val}\nnames: [car]"})
    assert counts(read_fog(tmp_path)) == [3, 1, 1]
    assert f"Passed over 'val: {val}'" in notices[0]


@pytest.mark.parametrize(
    ("train", "scored"),
    [("train", "valid"), ("Train", "Validation"), ("2007_train", "2007_test"), ("meta/train", "meta/val_own")],
)
def test_lists_are_found_under_their_usual_names(tmp_path, train, scored):
    lists = {f"{train}.txt": "data/obj/a.jpg\ndata/obj/b.jpg", f"{scored}.txt": "data/obj/c.jpg\ndata/obj/d.jpg"}
    write(tmp_path, yolo("obj/{}", "abcd") | lists | {"test_log.txt": "epoch 1"})
    assert names(read_fog(tmp_path))["test"] == ["obj/c", "obj/d"]


@pytest.mark.parametrize(("name", "message"), [("test.txt", "test split of .* is empty"), ("data.yaml", "is empty")])
def test_an_empty_statement_is_not_replaced_by_a_draw(tmp_path, name, message):
    with pytest.raises(UserError, match=message):
        read_fog(write(tmp_path, yolo("{}", "abcde") | {name: ""}))


def test_a_label_named_like_a_list_is_a_label(tmp_path):
    write(tmp_path, yolo("train_{}", "01234") | {"train_4.txt": "", "test_9.txt": LINE})
    assert counts(read_fog(tmp_path, test_fraction=0.4, val_fraction=0)) == [3, 0, 2]


def test_coco_files_of_any_name_are_splits(tmp_path):
    files = coco("instances_train.json", ["a.jpg", "b.jpg"]) | coco("instances_val.json", ["c.jpg"])
    files |= coco("test.json", ["d.jpg"]) | coco("all.json", ["a.jpg", "d.jpg"]) | {"captions_train.json": "{"}
    source = read_fog(write(tmp_path, files))
    assert names(source) == {"train": ["a", "b"], "val": ["c"], "test": ["d"]}
    assert sorted(path.name for paths in source.left_out().values() for path in paths) == [
        "all.json",
        "captions_train.json",
    ]


def test_coco_2017_is_not_joined_by_2014(tmp_path):
    files = {}
    for part in ("train2014", "val2014", "train2017", "val2017"):
        files |= coco(f"annotations/instances_{part}.json", [f"{part}_{n}.jpg" for n in "ab"], part)
    assert names(read_fog(write(tmp_path, files), FoggedCoco))["test"] == ["val2017/val2017_a", "val2017/val2017_b"]


@pytest.mark.parametrize("pattern", ["DET-{}-dev/{}", "IR_{}_{}", "{1}_{0}", "test_bed/my{}Set/{}"])
def test_folders_that_mention_a_split_are_that_split(tmp_path, pattern):
    for seed, (split, stems) in enumerate({"Train": "abc", "Val": "ab", "Test": "a"}.items()):
        images, masks = (pattern.format(split, role) + "/{}.png" for role in ("images", "masks"))
        write_pairs(tmp_path, stems, images, masks, 10 * seed)
    assert counts(read_infrared(tmp_path)) == [3, 2, 1]


def test_a_word_that_only_looks_like_a_split_is_none(tmp_path):
    assert not any(map(split_mentioned, ["latest", "interval", "constraints", "train_test_split"]))
    found = divided(tmp_path, [f"{place}/{stem}" for place in ("train_station", "harbour") for stem in "abcde"])
    assert [len(found[split]) for split in ("train", "val", "test")] == [7, 1, 2]


def test_sequences_stay_on_one_side(tmp_path):
    write_pairs(tmp_path, [f"seq{sequence}/{number:03}" for sequence in (1, 2) for number in range(5)])
    assert counts(read_infrared(tmp_path)) == [5, 0, 5]
    assert counts(read_infrared(tmp_path, groups=False)) == [7, 1, 2]
    by_number = names(read_infrared(tmp_path, groups=r"/(\d+)"))["test"]
    assert len(by_number) == 2 and len({name[-3:] for name in by_number}) == 1


def test_one_sequence_is_cut_in_time_and_one_picture_is_not_cut(tmp_path, notices):
    found = divided(tmp_path, [f"frame_{number}" for number in range(1, 11)])
    assert (found["val"], found["test"]) == (["frame_8"], ["frame_10", "frame_9"])
    assert "shares a sequence" in notices[-1]
    with pytest.raises(UserError, match="all one group"):
        divided(tmp_path, [f"a_jpg.rf.{number}" for number in range(5)])


def test_lists_that_split_a_group_get_a_warning(tmp_path, notices):
    write(tmp_path, {"test.txt": "a_jpg.rf.1"})
    assert divided(tmp_path, ["a_jpg.rf.0", "a_jpg.rf.1", "b_jpg.rf.2"], val_fraction=0)["test"] == ["a_jpg.rf.1"]
    assert "shares a sequence, or copies of a picture, with training: a." in notices[0]


GROUP_NAMES = (
    "take{group}/{member:04}",
    "p{group}_jpg.rf.{member:032x}",
    "clip{group}_{member}",
    "video-x{group}-frame-{member:06}-ab{member}",
    "drive{group}_mp4-{member}_jpg.rf.{member:x}",
    "p{group}_aug{member}",
    "target_town_{group}_leftImg8bit_foggy_beta_0.0{member}",
)


@given(
    st.lists(st.tuples(st.sampled_from(GROUP_NAMES), st.integers(1, 12)), min_size=3, max_size=12),
    st.integers(0, 99),
    st.floats(0.05, 0.6),
)
def test_no_group_crosses_a_drawn_split(tmp_path_factory, groups, seed, fraction):
    owners = {
        pattern.format(group=group, member=member): group
        for group, (pattern, size) in enumerate(groups)
        for member in range(size)
    }
    folder = tmp_path_factory.mktemp("empty")
    found, sides = divided(folder, owners, split_seed=seed, test_fraction=fraction), defaultdict(set)
    for split, own in found.items():
        for name in own:
            sides[owners[name]].add(split)
    assert all(len(own) == 1 for own in sides.values())
    assert found["train"] and found["test"] and sum(map(len, found.values())) == len(owners)
    assert divided(folder, reversed(owners), split_seed=seed, test_fraction=fraction) == found


# Files that may lie in a YOLO dataset, and how many of them are used.
EXTRAS = (
    ({"images/train/{}.jpg": None, "labels/train/{}.txt": LINE}, 2),
    ({"images/train/background/{}.jpg": None}, 1),
    ({"images/other/{}.jpg": None, "labels/other/{}.txt": LINE}, 0),
    ({"labels/test/{}.txt": LINE}, 0),
    ({"plots/{}.png": None}, 0),
    ({"masks/{}.png": None}, 0),
    ({"{}.json": "{}\n{}"}, 0),
    ({"{}.xml": "<notes/>"}, 0),
    ({"images/train/{}.heic": "?"}, 0),
)


@settings(max_examples=20)
@given(st.lists(st.sampled_from(EXTRAS), max_size=8))
def test_used_and_left_out_files_add_up_to_all(tmp_path_factory, extras):
    files = yolo("images/train/{}", "ab") | yolo("images/test/{}", "c")
    for number, (own, _) in enumerate(extras):
        files |= {name.format(f"x{number}"): content for name, content in own.items()}
    root = write(tmp_path_factory.mktemp("mixed"), files)
    source = read_fog(root)
    used = {path for records in source.splits.values() for record in records for path in record.files}
    left_out = [path for paths in source.left_out().values() for path in paths]
    assert sorted([*used, *left_out]) == sorted(root / name for name in files)
    assert len(used) == 6 + sum(count for _, count in extras)


@settings(max_examples=10)
@given(st.lists(st.sampled_from(["masks/{}.png", "previews/{}.png", "images/{}.png", "{}.xml"]), max_size=6))
def test_used_and_left_out_frames_and_masks_add_up_to_all(tmp_path_factory, extras):
    files = {pattern.format(f"x{number}"): None if "png" in pattern else "" for number, pattern in enumerate(extras)}
    root = write_pairs(tmp_path_factory.mktemp("mixed"), "abc")
    for name in files:
        write(root, {name: ""})
    source = read_infrared(write(root, {"train.txt": "a\nb", "test.txt": "c"}))
    assert sorted(path for paths in source.left_out().values() for path in paths) == sorted(map(root.joinpath, files))
    assert sum(counts(source)) == 3


def test_check_writes_its_summary_and_says_what_it_left_out(cli, tmp_path):
    files = coco("train.json", ["a.jpg", "b.jpg"], boxes=[BOX, BOX]) | coco("test.json", ["c.jpg"]) | {"d.jpg": None}
    root = write(tmp_path / "data", files)
    told = cli("command=check", "experiment=fog_folder", "data.root=data", "data.rename={car: auto}", "output=boxes")
    assert f"Left out 1 of the files in {root}, which no label file describes: d.jpg." in told.out
    assert json.loads(Path("boxes/summary.json").read_text()) == {
        "images": {"train": 1, "val": 1, "test": 1},
        "objects": {"auto": 5},
    }
    assert f"{root / 'd.jpg'},no label file describes" in Path("boxes/left_out.csv").read_text()


def test_recorded_splits_may_name_images_by_their_whole_path(tmp_path):
    write_pairs(tmp_path, range(5), "images_train/{}.png", "images_train/{}_mask.png")
    source = read_infrared(tmp_path)
    source.read(["test"], {"test": ["images_train/3", "images_train/1"]})
    assert [record.image.name for record in source.splits["test"]] == ["3.png", "1.png"]
