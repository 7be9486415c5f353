"""Boxes and classes, as labelling tools write them."""

import json
from pathlib import Path

import numpy as np
import pytest

from faintsight.core import files as core_files
from faintsight.core.errors import UserError
from faintsight.core.images import read_image, rgb_hash, to_rgb
from faintsight.datamodules.fog.datamodule import FogDataModule
from faintsight.datamodules.fog.scored import box_pairs
from faintsight.datamodules.source import ClassSettings
from tests.exports import BOX, CORNERS, LINE, coco, counts, labelme, objects, write, yolo
from tests.samples import loaded, names, read_fog, save, scores, voc_xml

CAR = [("car", CORNERS)]
XML = voc_xml(CAR, (100, 80))
PARTS = {"train": "abc", "valid": "de", "test": "f"}
PARENT = ({"id": 0, "name": "cars", "supercategory": "none"}, {"id": 1, "name": "car", "supercategory": "cars"})


def each(make):
    return {name: content for split, stems in PARTS.items() for name, content in make(split, stems).items()}


def beside(folder, stems, suffix, text):
    return {f"{folder}/{stem}{end}": own for stem in stems for end, own in ((".jpg", None), (suffix, text))}


def cvat_xml(shape):
    entries = "".join(
        f'<image name="{stem}.jpg" subset="{split.title()}" width="100" height="80">{shape}<tag label="day"/></image>'
        for split, stems in PARTS.items()
        for stem in stems
    )
    pictures = each(lambda split, stems: {f"images/{split.title()}/{stem}.jpg": None for stem in stems})
    return pictures | {"annotations.xml": f'<?xml version="1.0" encoding="utf-8"?><annotations>{entries}</annotations>'}


def flir(folder, stems):
    shown = [f"video-{folder}{stem}-frame-000001-x" for stem in stems]
    raw = {f"{folder}/analyticsData/{name}.tiff": None for name in shown}
    return coco(f"{folder}/coco.json", [f"data/{name}.jpg" for name in shown]) | raw | {f"{folder}/index.json": "{}"}


LAYOUTS = {
    "Roboflow YOLO": each(lambda split, stems: yolo(split + "/images/{}_jpg.rf.0f", stems))
    | {"data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnc: 1\nnames: ['car']"},
    "Roboflow COCO": each(
        lambda split, stems: coco(f"{split}/_annotations.coco.json", [f"{s}.jpg" for s in stems], categories=PARENT)
    ),
    "Roboflow VOC": each(lambda split, stems: beside(split, stems, ".xml", XML)),
    "Roboflow Darknet": each(lambda split, stems: yolo(split + "/{}", stems) | {f"{split}/_darknet.labels": "car"}),
    "CVAT YOLO": each(
        lambda split, stems: (
            yolo(f"obj_{split}_data/{{}}", range(len(stems)))
            | {f"{split.title()}.txt": "\n".join(f"data/obj_{split}_data/{n}.jpg" for n in range(len(stems)))}
        )
    )
    | {"obj.names": "car", "obj.data": "classes = 1\nTrain = data/Train.txt\nnames = data/obj.names"},
    "CVAT COCO": each(
        lambda split, stems: coco(
            f"annotations/instances_{split.title()}.json", [f"{n}.jpg" for n in range(len(stems))], f"images/{split}"
        )
    ),
    "CVAT VOC": each(
        lambda split, stems: (
            {f"JPEGImages/{s}.jpg": None for s in stems}
            | {f"Annotations/{s}.xml": XML for s in stems}
            | {f"ImageSets/Main/{split.title()}.txt": "\n".join(stems), f"ImageSets/Main/car_{split}.txt": "a  1"}
        )
    ),
    "CVAT XML": cvat_xml('<box label="car" xtl="40" ytl="30" xbr="60" ybr="50"/>'),
    "labelImg YOLO": each(lambda split, stems: yolo(split + "/{}", stems) | {f"{split}/classes.txt": "car\n"}),
    "Darknet": yolo("data/obj/{}", "abcdef")
    | {"data/1.txt": "data/obj/a.jpg\ndata/obj/b.jpg\ndata/obj/c.jpg", "data/2.txt": "data/obj/d.jpg\ndata/obj/e.jpg"}
    | {"data/test.txt": "data/obj/f.jpg", "data/coco.names": "person", "data/own.names": "car"}
    | {"cfg/obj.data": "classes= 1\ntrain  = data/1.txt\nvalid  = data/2.txt\nnames = data/own.names"},
    "FLIR 2": flir("images_thermal_train", "abc") | flir("images_thermal_val", "de") | flir("video_thermal_test", "f"),
    "FLIR 1": each(
        lambda split, stems: (
            coco(f"{split}/thermal_annotations.json", [f"thermal_8_bit/{s}.jpeg" for s in stems])
            | {f"{split}/{other}/{s}.jpeg": None for s in stems for other in ("RGB", "Annotated_thermal_8_bit")}
        )
    ),
    "LabelMe": each(
        lambda split, stems: beside(split, stems, ".json", labelme([("car", "rectangle", [[60, 50], [40, 30]])]))
    ),
}


@pytest.mark.parametrize("tool", LAYOUTS)
def test_an_export_loads_with_its_own_splits_and_classes(tmp_path, tool):
    source = read_fog(write(tmp_path, LAYOUTS[tool]))
    assert (counts(source), source.drawn, source.classes, objects(source)) == ([3, 2, 1], set(), ["car"], CAR)
    assert "FLIR" not in tool or source.splits["test"][0].image.parent.name in ("data", "thermal_8_bit")


def test_each_label_takes_the_nearest_class_list(tmp_path):
    files = yolo("train/{}", "ab") | yolo("test/{}", "c", "1" + LINE[1:])
    write(tmp_path, files | {"train/classes.txt": "car\nperson", "test/classes.txt": "person\ncar"})
    source = read_fog(tmp_path, val_fraction=0)
    assert objects(source, "train") + objects(source) == CAR * 3
    with pytest.raises(UserError, match=r"name the classes of .*val differently"):
        read_fog(write(tmp_path, yolo("val/{}", "d")))


@pytest.mark.parametrize(
    ("line", "more"),
    [
        (f"{LINE} 0.91", ""),
        (f"{LINE} 17", ""),
        (f"{LINE} 0.91 17", ""),
        (f"{LINE} 0.42 0.4 2 0.58 0.4 1", ""),
        (f"{LINE} 0.42 0.4 0.58 0.4", "kpt_shape: [2, 2]"),
        (f"{LINE} 0.42 0.4 0.3 0.58 0.4 0.9 0.8", "kpt_shape: [2, 3]"),
        ("0 0.4 0.375 0.6 0.375 0.5 0.625", ""),
        ("0 0.4 0.375 0.6 0.375 0.6 0.625 0.4 0.625 0.91", ""),
    ],
)
def test_yolo_lines_may_carry_more_than_a_box(tmp_path, line, more):
    write(tmp_path, yolo("train/{}", "a", line) | yolo("test/{}", "b", line) | {"data.yaml": f"names: [car]\n{more}"})
    assert objects(read_fog(tmp_path)) == CAR


def test_yolo_images_without_labels_show_no_object_unless_they_are_something_else(tmp_path):
    others = ["train/images/empty/x.jpg", "train/negatives/y.jpg", "train/images/unlabelled/z.jpg", "runs/plot.png"]
    write(tmp_path, yolo("train/images/{}", "a") | yolo("test/images/{}", "b") | dict.fromkeys(others))
    assert names(read_fog(tmp_path, val_fraction=0))["train"] == ["train/a", "train/empty/x", "train/negatives/y"]
    with pytest.raises(UserError, match=r"x\.jpg has no YOLO file, but has .*x\.xml"):
        read_fog(write(tmp_path, {"train/images/empty/x.xml": XML}), format="yolo")


def test_a_label_never_pairs_with_another_splits_image(tmp_path):
    write(tmp_path, yolo("images/train/{}", "a") | yolo("images/test/{}", "b"))
    source = read_fog(write(tmp_path, {"images/train/c.jpg": None, "labels/test/c.txt": LINE}), val_fraction=0)
    assert len(objects(source, "train")) == 1


def test_namesakes_in_many_sequences_find_their_own_labels(tmp_path):
    files = {name: own for n in range(12) for name, own in beside(f"s{n}/rgb", "0", ".txt", LINE).items()}
    source = read_fog(write(tmp_path, {name.replace("rgb/0.txt", "txt/0.txt"): own for name, own in files.items()}))
    assert all(own.image.parents[1] == own.annotation.parents[1] for part in source.splits.values() for own in part)


def test_other_programs_files_block_nothing(tmp_path):
    strays = {"log.json": '{"a":1}\n{"a":2}', "args.yaml": "a: !!python/tuple [1]", "notes.xml": "<notes>"}
    assert counts(read_fog(write(tmp_path, LAYOUTS["Roboflow YOLO"] | strays))) == [3, 2, 1]


def test_a_truncated_annotation_file_is_no_stray(tmp_path):
    files = coco("train.json", ["a.jpg", "b.jpg"]) | coco("night.json", ["c.jpg"])
    with pytest.raises(UserError, match=r"night\.json is not valid JSON"):
        read_fog(write(tmp_path, files | {"night.json": files["night.json"][:-9]}))


def test_coco_means_the_file_that_it_names(tmp_path):
    for split in ("train2017", "val2017"):
        files = coco(f"annotations/instances_{split}.json", [f"{split}.jpg"], f"images/{split}")
        write(tmp_path, files | {f"annotations/{split}/{split}.png": None})
    assert read_fog(tmp_path).splits["test"][0].image == tmp_path / "images/val2017/val2017.jpg"
    (tmp_path / "images/val2017/val2017.jpg").unlink()
    with pytest.raises(UserError, match=r"names val2017\.jpg, but"):
        read_fog(tmp_path)


def test_coco_in_fractions_is_a_fault(tmp_path):
    with pytest.raises(UserError, match=r"train\.json gives its boxes as fractions"):
        read_fog(write(tmp_path, coco("train.json", ["a.jpg"], boxes=[[0.4, 0.375, 0.2, 0.25]])))


def test_coco_with_a_parent_of_the_same_name_and_other_keys(tmp_path):
    twins = [own | {"name": "car"} for own in PARENT]
    files = coco("train.json", ["a.jpg"], categories=twins) | coco("test.json", ["b.jpg"], categories=twins)
    files["test.json"] = files["test.json"].replace("file_name", "filename").replace("annotations", "annotation")
    source = read_fog(write(tmp_path, files))
    assert (source.classes, source.class_ids, objects(source)) == (["car"], [1], CAR)


def test_a_run_that_learnt_the_parent_category_keeps_it(tmp_path):
    source = read_fog(write(tmp_path, LAYOUTS["Roboflow COCO"]), classes=["car", "cars"])
    assert source.class_ids == [1, 0]


def test_a_rotated_box_is_scored_as_the_box_around_it(cli, tmp_path):
    files = coco("truth.json", ["a.jpg"], boxes=[[18, 43, 60, 10]], attributes={"rotation": 90.0})
    write(tmp_path, files | {"found.json": '[{"image_id": 0, "category_id": 1, "bbox": [43, 18, 10, 60], "score": 1}]'})
    cli("command=score", "predictions=found.json", "truth=truth.json", "output=scores")
    assert scores("scores")["test/ap"] == pytest.approx(1)


@pytest.mark.parametrize(
    "shape",
    [
        '<box label="car" xtl="42.929" ytl="32.929" xbr="57.071" ybr="47.071" rotation="45"/>',
        '<ellipse label="car" cx="50" cy="40" rx="10" ry="10" rotation="30"/>',
        '<polygon label="car" points="40,30;60,35;50,50"/><points label="car" points="1,1"/>',
        '<mask label="car" rle="0, 400" left="40" top="30" width="20" height="20"/>',
    ],
)
def test_cvats_shapes_become_boxes(tmp_path, shape):
    assert objects(read_fog(write(tmp_path, cvat_xml(shape)))) == CAR


@pytest.mark.parametrize(
    "shapes",
    [
        [("car", "circle", [[50, 40], [56, 48]]), ("car", "line", [[1, 1], [9, 9]])],
        [("car", None, [[40, 30], [60, 35], [50, 50]]), ("__ignore__", "rectangle", [[1, 1], [9, 9]])],
        [("car", "rectangle", own, {"group_id": 0}) for own in ([[40, 30], [45, 35]], [[55, 45], [60, 50]])],
    ],
)
def test_labelmes_shapes_become_boxes(tmp_path, shapes):
    write(tmp_path, beside("train", "a", ".json", labelme(shapes)) | beside("test", "b", ".json", labelme(shapes)))
    assert objects(read_fog(tmp_path)) == CAR


def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path):
    text = XML.replace("car", "汽车")
    declared = f'<?xml version="1.0" encoding="GB2312"?>{text}'.encode("gbk")
    source = read_fog(write(tmp_path, beside("train", "a", ".xml", declared) | beside("test", "b", ".xml", declared)))
    assert source.classes == ["汽车"]
    with pytest.raises(UserError, match=r"b\.xml .* not UTF-8"):
        read_fog(write(tmp_path, {"test/b.xml": text.encode("gbk")}))


def test_spare_xml_files_are_left_out(tmp_path):
    spare = {"Annotations/y.xml": XML, "Annotations/z.xml": voc_xml(CAR, (100, 80), "a.jpg")}
    source = read_fog(write(tmp_path, LAYOUTS["CVAT VOC"] | spare))
    assert source.left_out() == {"describe an image that is not there": [tmp_path / name for name in spare]}


def test_rename_maps_merges_and_drops_classes(tmp_path):
    xml = voc_xml([(name, CORNERS) for name in ("Motorbike", "scooter", "rider")], (100, 80))
    write(tmp_path, beside("train", "a", ".xml", xml) | beside("test", "b", ".xml", xml))
    with pytest.raises(UserError, match=r"unknown class Motorbike.*data\.rename"):
        read_fog(tmp_path, classes=["car", "motorcycle"])
    rename = {"motorbike": "motorcycle", "scooter": "motorcycle", "rider": None}
    assert objects(read_fog(tmp_path, classes=["car", "motorcycle"], rename=rename)) == [("motorcycle", CORNERS)] * 2
    assert FogDataModule(tmp_path, rename=rename).classes == ["motorcycle"]
    with pytest.raises(UserError, match=r"ridr, which the dataset lacks\. Did you mean rider"):
        FogDataModule(tmp_path, rename={"ridr": None}).setup()


def test_results_are_renamed_and_restricted_to_a_list(tmp_path):
    found = [{"file_name": "b.jpg", "category": name, "bbox": BOX, "score": 1} for name in ("auto", "rider")]
    write(tmp_path, coco("truth.json", ["a.jpg", "b.jpg"]) | {"found.json": json.dumps(found), "list.txt": "b"})
    files = (tmp_path / name for name in ("found.json", "truth.json", "list.txt"))
    classes, (detections,), (truth,) = box_pairs(*files, ClassSettings(rename={"auto": "car", "rider": None}))
    assert (classes, detections.boxes.tolist(), truth.boxes.tolist()) == (["car"], [CORNERS], [CORNERS])


def test_a_file_too_large_for_memory_is_named(tmp_path, monkeypatch):
    def exhausted(*arguments, **options):
        raise MemoryError

    write(tmp_path, coco("big.json", ["a.jpg"]))
    monkeypatch.setattr(core_files, "read_annotation", exhausted)
    with pytest.raises(UserError, match=r"big\.json does not fit in memory"):
        read_fog(tmp_path)


@pytest.mark.parametrize("stretch", [True, False])
def test_a_deep_image_is_scored_as_it_is_predicted_and_hashed_as_ever(tmp_path, stretch):
    for seed, split in enumerate(("train", "test")):
        path = save(tmp_path / split / "a.png", np.random.default_rng(seed).integers(7000, 7300, (80, 100), np.uint16))
        path.with_suffix(".txt").write_text(LINE)
    source = read_fog(tmp_path, stretch=stretch, beta=0)
    assert np.array_equal(loaded(source, 0)[0], to_rgb(read_image(path), stretch))
    assert (np.ptp(loaded(source, 0)[0]) > 200) == stretch
    assert source.splits["test"][0].digest == rgb_hash(read_image(path))


def test_a_fogged_copy_keeps_its_label_images(cli, tmp_path):
    labels = ["labels/a.png", "annotations/train2017/a.png", "images/a_mask.png", "SegmentationClass/a.png"]
    write(tmp_path / "clear", dict.fromkeys([*labels, "images/a.png"]) | beside("annotations", "b", ".xml", XML))
    cli("command=fog", "source=clear", "output=copy")
    same = [Path("clear", n).read_bytes() == Path("copy", n).read_bytes() for n in (*labels, "images/a.png")]
    assert same == [True] * 4 + [False]
    assert read_image(Path("copy/annotations/b.jpg")).std() < read_image(Path("clear/annotations/b.jpg")).std() / 1.5
