"""Work that has no plain counterpart and is judged by itself: the loader, start-up, traffic between ranks, a sweep."""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import psutil

from faintsight.core.batches import RequiredViews
from faintsight.core.images import write_image
from faintsight.datamodules.fog.datamodule import FogDataModule
from faintsight.datamodules.fog.demo import street_scene
from faintsight.datamodules.sampling import Draw

CITYSCAPES_SIZE = (2048, 1024)
CITYSCAPES_VIEWS = {"size": 1024, "crop": (512, 1024), "zoom": 0.4}  # of recipe=tuned


def write_cityscapes(root: Path, count: int) -> None:
    """Generated frames in Cityscapes' size and layout, with foggy twins and disparity."""
    for index in range(count + 1):
        rng, stem = np.random.default_rng(index), f"{'train' if index else 'val'}/town/town_{index:06}_000019"
        image = cv2.resize(street_scene(rng)[0], CITYSCAPES_SIZE) + rng.integers(
            4, size=(1024, 2048, 3), dtype=np.uint8
        )
        ids = np.full(image.shape[:2], 7, np.uint16)
        ids[500:600, 900:1100] = 26000
        disparity = np.linspace(300, 20000, 1024)[:, None] * (rng.random(ids.shape) > 0.1)
        write_image(root / f"leftImg8bit/{stem}_leftImg8bit.png", image)
        write_image(root / f"leftImg8bit_foggy/{stem}_leftImg8bit_foggy_beta_0.02.png", image // 2 + 100)
        write_image(root / f"gtFine/{stem}_gtFine_instanceIds.png", ids)
        write_image(root / f"disparity/{stem}_disparity.png", disparity.astype(np.uint16))
        (camera := root / f"camera/{stem}_camera.json").parent.mkdir(parents=True, exist_ok=True)
        camera.write_text(json.dumps({"extrinsic": {"baseline": 0.22}, "intrinsic": {"fx": 2262}}))


def loader(scratch: str, generate_fog: bool, augment: dict[str, float], count: int = 8) -> float:
    """Samples a second of one worker, with all three views, from the second epoch on. Nothing is cached in memory."""
    cv2.setNumThreads(1)
    if not (root := Path(scratch, "cityscapes")).exists():
        write_cityscapes(root, count)
    data = FogDataModule(
        root, augment=CITYSCAPES_VIEWS | augment, generate_fog=generate_fog, val_fraction=0, cache_mb=0
    )
    data.read(["train"])
    crops, ends = data.training_set(RequiredViews(clear=True, high="foggy")), []
    for epoch in range(11):
        crops[[Draw(epoch, index, index) for index in range(count)]]
        ends.append(time.perf_counter())
    return 10 * count / (ends[-1] - ends[0])


def write_many(root: Path, count: int) -> None:
    """A COCO dataset of small images with seven boxes each, as COCO has."""
    rng, images, boxes = np.random.default_rng(0), [], []
    shutil.rmtree(root, ignore_errors=True)
    (root / "images").mkdir(parents=True)
    for index in range(count):
        cv2.imwrite(str(root / f"images/{index:012}.jpg"), rng.integers(256, size=(16, 16, 3), dtype=np.uint8))
        images.append({"id": index, "file_name": f"{index:012}.jpg", "width": 16, "height": 16})
        boxes += [
            {"id": 7 * index + own, "image_id": index, "category_id": own + 1, "bbox": [own, own, 5, 5], "area": 25}
            for own in range(7)
        ]
    categories = [{"id": own + 1, "name": f"class {own}"} for own in range(7)]
    (root / "annotations.json").write_text(
        json.dumps({"images": images, "annotations": boxes, "categories": categories})
    )


def start(scratch: str, count: int) -> float:
    """Seconds from an unread dataset to its training set."""
    if not (root := Path(scratch, f"many-{count}")).exists():
        write_many(root, count)
    started = time.perf_counter()
    data = FogDataModule(root)
    data.read()
    data.facts()
    data.training_set(RequiredViews())
    return time.perf_counter() - started


def loopback_bytes() -> int:
    """What two ranks on one machine have sent each other so far, and whatever else uses that interface."""
    return next(own.bytes_sent for name, own in psutil.net_io_counters(pernic=True).items() if name.startswith("lo"))


if __name__ == "__main__":
    os.environ["XDG_CACHE_HOME"] = str(Path(json.loads(sys.argv[2])[0], "cache"))
    print(json.dumps({"seconds": globals()[sys.argv[1]](*json.loads(sys.argv[2]))}))
