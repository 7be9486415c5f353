import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from faintsight.core.errors import UserError
from faintsight.core.images import read_image
from faintsight.datamodules.fog.cityscapes import Cityscapes, instance_boxes, measured_distance
from faintsight.datamodules.fog.demo import street_scene
from faintsight.datamodules.fog.scattering import add_fog, fixed_generator
from tests.samples import fog_batch, loaded, read_fog, save, voc_xml, write_cityscapes

CLASSES = ["sign", "car", "person"]


def write_dataset(root, form, seed=0):
    for number, split in enumerate(("train", "test")):
        content = {
            "images": [],
            "annotations": [],
            "categories": [{"id": 5 * n, "name": c} for n, c in enumerate(CLASSES)],
        }
        for index in range(3):
            image, objects = street_scene(np.random.default_rng([seed, number, index]))
            objects += [(name, [3, 4, 5, 6]) for name in CLASSES]
            path = save(root / "images" / split / f"straße [{index}], 雾.PNG", image, compress_level=0)
            content["images"].append({"id": index, "file_name": path.name, "width": 320, "height": 192})
            content["annotations"] += [
                {"image_id": index, "category_id": 5 * CLASSES.index(n), "bbox": box} for n, box in objects
            ]
            xml = voc_xml([(name, (x, y, x + w, y + h)) for name, (x, y, w, h) in objects])
            lines = [
                f"{CLASSES.index(n)} {(x + w / 2) / 320:.6f} {(y + h / 2) / 192:.6f} {w / 320:.6f} {h / 192:.6f}"
                for n, (x, y, w, h) in objects
            ]
            file, text = {
                "voc": (root / "labels xml" / split / f"{path.stem}.xml", xml),
                "voc beside": (path.with_suffix(".XML"), xml),
                "yolo": (root / "labels" / split / f"{path.stem}.txt", "\r\n\r\n".join(lines)),
                "coco": (root / "annotations" / f"instances_{split}.json", json.dumps(content)),
            }[form]
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8-sig")
    (root / "data.yaml").write_text(f"names: {CLASSES}")
    return root


@pytest.mark.parametrize("form", ["voc", "voc beside", "yolo"])
@given(seed=st.integers(0, 3))
def test_the_same_boxes_give_the_same_batches_in_every_format(tmp_path_factory, form, seed):
    coco, other = (
        read_fog(write_dataset(tmp_path_factory.mktemp("boxes"), f, seed), val_fraction=0) for f in ("coco", form)
    )
    assert other.classes == coco.classes == sorted(CLASSES)
    assert other.fingerprint("test") == coco.fingerprint("test")
    torch.testing.assert_close(
        *(fog_batch(data.settings.root, 3, 0.3, val_fraction=0)[:5] for data in (coco, other)), atol=0, rtol=0
    )


def voc_folder(root, train, test=(("car", (1, 1, 9, 9)),), size=(64, 64)):
    for seed, (split, objects) in enumerate({"train": train, "test": test}.items()):
        image = np.random.default_rng(seed).integers(0, 255, (64, 64, 3), np.uint8)
        save(root / split / "a.png", image).with_suffix(".xml").write_text(voc_xml(objects, size))
    return root


def test_bad_boxes_are_kept_dropped_or_clipped_and_counted(tmp_path):
    boxes = [("car", box) for box in ([0, 0, 1, 1], [10, 10, 10, 20], [60, 5, 66, 9], [70, 70, 80, 80])]
    (scene,) = read_fog(voc_folder(tmp_path, boxes)).splits["train"]
    assert (scene.truth.boxes.tolist(), scene.clipped, scene.dropped) == ([[0, 0, 1, 1], [60, 5, 64, 9]], 1, 2)


def test_unknown_classes_and_other_sizes_are_named(tmp_path):
    car = [("Car", (1, 1, 9, 9))]
    with pytest.raises(UserError, match=r"a.xml uses the unknown class carr.*Car"):
        read_fog(voc_folder(tmp_path, car, [("carr", (1, 1, 9, 9))]))
    with pytest.raises(UserError, match=r"a.xml uses the unknown class Car"):
        read_fog(voc_folder(tmp_path, car), classes=["bus"])
    with pytest.raises(UserError, match=r"a.xml was made for 128x64"):
        read_fog(voc_folder(tmp_path, car, size=(128, 64)))


def test_xml_entities_are_refused(tmp_path):
    (voc_folder(tmp_path, []) / "train/a.xml").write_text('<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>')
    with pytest.raises(UserError, match="entities"):
        read_fog(tmp_path)


def test_fog_follows_the_scattering_model():
    black, white = (
        add_fog(np.full((4, 4, 3), v, np.uint8), 0.02, np.full((4, 4), 50.0), fixed_generator("a")) for v in (0, 255)
    )
    np.testing.assert_allclose((white - black) / 255, np.exp(-1), atol=0.005)


@pytest.mark.parametrize("prior", ["ground", "radial"])
def test_fog_is_the_same_at_any_resolution_and_differs_by_image(prior):
    def fogged(side, name):
        return add_fog(np.zeros((side, 2 * side, 3), np.uint8), 0.02, prior, fixed_generator(name)).astype(np.float32)

    assert np.abs(cv2.resize(fogged(1024, "a"), (256, 128), interpolation=cv2.INTER_AREA) - fogged(128, "a")).max() < 2
    assert np.abs(fogged(128, "b") - fogged(128, "a")).mean() > 2


def test_the_fog_command_writes_the_fog_that_is_scored(cli, fog_root, tmp_path):
    cli("command=fog", f"source={fog_root}", "data.beta=0.01", "output=copy")
    on_the_fly, copy = read_fog(fog_root, beta=0.01), read_fog(tmp_path / "copy", already_foggy=True)
    np.testing.assert_equal(loaded(copy, 5), loaded(on_the_fly, 5))


def test_instances_groups_and_dropped_classes():
    ids = np.full((20, 40), 7, np.uint16)
    ids[2:5, 3:9], ids[3, 3], ids[10:12, 0:2], ids[10:12, 30:32], ids[15:, :5] = 26001, 7, 24, 24, 29000
    assert [tuple(found) for found in instance_boxes(ids)] == [
        ("person", (0, 10, 2, 12), True, None),
        ("person", (30, 10, 32, 12), True, None),
        ("car", (3, 2, 9, 5), False, 17),
    ]


def test_cityscapes_densities_and_twins(tmp_path):
    root = write_cityscapes(tmp_path)
    data = read_fog(root, Cityscapes)
    twin = root / "leftImg8bit_foggy/val/town/town_000001_000000_leftImg8bit_foggy_beta_0.02.png"
    assert np.array_equal(loaded(data, 0)[0], read_image(twin))
    assert (len(data.splits["test"]), len(read_fog(root, Cityscapes, beta="all").splits["test"])) == (2, 6)
    with pytest.raises(UserError, match=r"density 0.2; it has 0.005, 0.01, 0.02"):
        read_fog(root, Cityscapes, beta=0.2)
    (root / "leftImg8bit/val/town/town_000001_000000_leftImg8bit.png").unlink()
    with pytest.raises(UserError, match="has no clear twin"):
        read_fog(root, Cityscapes)


def test_cityscapes_fog_can_come_from_disparity(cli, tmp_path):
    root = write_cityscapes(tmp_path / "city", densities=())
    disparity, stem = np.full((192, 320), 10 * 256 + 1, np.uint16), "val/town/town_000001_000000"
    disparity[:5] = 0
    save(root / f"disparity/{stem}_disparity.png", disparity)
    (root / "camera/val/town").mkdir(parents=True)
    (root / f"camera/{stem}_camera.json").write_text(
        json.dumps({"extrinsic": {"baseline": 0.2}, "intrinsic": {"fx": 2000}})
    )
    np.testing.assert_allclose(measured_distance(root / f"leftImg8bit/{stem}_leftImg8bit.png"), 40)
    cli("command=fog", "source=city", "output=copy")
    shutil.rmtree(tmp_path / "copy/disparity")
    generated, written = read_fog(root, Cityscapes, generate_fog=True), read_fog(tmp_path / "copy", Cityscapes)
    np.testing.assert_equal(loaded(generated, 0), loaded(written, 0))


@pytest.mark.parametrize(("name", "counts"), [("roads", [10305, 2903]), ("kitti", [202, 106])])
def test_real_voc_folders_hold_their_boxes(real_data, name, counts):
    splits = read_fog(real_data / name, val_fraction=0, cache_mb=0).splits
    assert [
        sum(len(scene.truth.labels) + scene.dropped for scene in splits[split]) for split in ("train", "test")
    ] == counts


@pytest.mark.parametrize(
    ("old", "new"), [('"car"', "null"), ('"car"', '"car\\u0000"'), ("[3, 4,", "[NaN, 4,"), ('"bbox"', '"box"')]
)
def test_a_coco_file_with_a_broken_value_is_named(tmp_path, old, new):
    path = write_dataset(tmp_path, "coco") / "annotations/instances_test.json"
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    with pytest.raises(UserError, match=r"instances_test\.json"):
        read_fog(tmp_path)
