"""Small generated datasets, and helpers that several test files share."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from faintsight.core.batches import RequiredViews
from faintsight.datamodules.fog.datamodule import FogDataModule
from faintsight.datamodules.fog.demo import street_scene
from faintsight.datamodules.fog.folder import FogSettings, FogSource
from faintsight.datamodules.infrared.folder import InfraredSettings, InfraredSource
from faintsight.models.infrared.segmenter import SegmenterSettings
from faintsight.models.weights import read_weights

ROOT = Path(__file__).parents[1]
_TINY = ["recipe=quick", "trainer.max_steps=3", "trainer.precision=32", "wandb.mode=disabled"]
TINY_INFRARED = [*_TINY, "model.widths=[4,4,4,4,8,8]", "augment.size=64"]
TINY_FOG = [
    *_TINY,
    *("model.backbone=test_resnet", "model.pretrained=false", "model.width=16", "data.batch_size=4"),
    *("augment.size=160", "augment.crop=[96,160]", "data.curve=[]", "teacher.clear_length=1"),
]


def command(*arguments):
    return [sys.executable, str(ROOT / "run.py"), *map(str, arguments)]


def run_process(*arguments, code=0, **options):
    done = subprocess.run(command(*arguments), capture_output=True, text=True, timeout=600, check=False, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def scores(folder, prefix=""):
    return {k: v for k, v in json.loads(Path(folder, "metrics.json").read_text()).items() if k.startswith(prefix)}


def weights(path):
    return read_weights(Path(path))[1]


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def frame(seed, height=64, width=80):
    """A noisy frame with one bright 3x3 target, and its 0/255 mask."""
    rng = np.random.default_rng(seed)
    image, mask = rng.integers(40, 70, (height, width), np.uint8), np.zeros((height, width), np.uint8)
    y, x = rng.integers(2, height - 5), rng.integers(2, width - 5)
    image[y : y + 3, x : x + 3], mask[y : y + 3, x : x + 3] = 200, 255
    return image, mask


def write_pairs(root, names, images="images/{}.png", masks="masks/{}.png", first_seed=0):
    for seed, name in enumerate(names, first_seed):
        for pattern, pixels in zip((images, masks), frame(seed), strict=True):
            save(root / pattern.format(name), pixels)
    return root


def write_infrared(root):
    for number, (split, count) in enumerate({"train": 12, "val": 3, "test": 11}.items()):
        write_pairs(root / split, [f"{split}{index}" for index in range(count)], first_seed=100 * number)
    return root


def read_infrared(root, kind=InfraredSource, **settings):
    source = kind(InfraredSettings(root=root, name="test", **settings))
    source.read()
    return source


def read_fog(root, kind=FogSource, **settings):
    source = kind(FogSettings(root=root, name="test", **settings))
    source.read()
    return source


def fog_batch(root, count=2, zoom=0.0, **settings):
    """The first training samples, with every view."""
    data = FogDataModule(root, augment={"size": 160, "crop": (96, 160), "zoom": zoom}, **settings)
    data.setup()
    return data.training_set(RequiredViews(clear=True, high="foggy"))[[(0, n, n) for n in range(count)]]


def loaded(source, index, split="test"):
    return source.load(source.splits[split][index])


def names(data):
    return {split: [sample.name for sample in samples] for split, samples in data.splits.items()}


def voc_xml(objects, size=(320, 192), file_name="stale.png"):
    boxes = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{left}</xmin><ymin>{top}</ymin>"
        f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
        for name, (left, top, right, bottom) in objects
    )
    header = f"<filename>{file_name}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{header}{boxes}</annotation>"


def write_cityscapes(root, counts=(3, 2), densities=(0.005, 0.01, 0.02)):
    labels = {"car": 26, "person": 24, "sign": 33}
    for number, (split, count) in enumerate(zip(("train", "val"), counts, strict=True)):
        for index in range(count):
            image, objects = street_scene(np.random.default_rng([number, index]))
            ids, stem = np.full(image.shape[:2], 7, np.uint16), f"{split}/town/town_{number:06}_{index:06}"
            for instance, (name, (x, y, width, height)) in enumerate(objects):
                ids[y : y + height, x : x + width] = labels[name] * 1000 + instance
            save(root / f"leftImg8bit/{stem}_leftImg8bit.png", image)
            save(root / f"gtFine/{stem}_gtFine_instanceIds.png", ids)
            for beta in densities:
                foggy = (image * (1 - 25 * beta) + 5000 * beta).astype(np.uint8)
                save(root / f"leftImg8bit_foggy/{stem}_leftImg8bit_foggy_beta_{beta}.png", foggy)
    return root


def normalise(pixels):
    return SegmenterSettings().scene(pixels).standardised()
