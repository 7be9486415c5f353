import shutil
from pathlib import Path

import numpy as np
import pytest

from faintsight.models.weights import read_card
from tests.samples import TINY_FOG, frame, save, scores, write_pairs


def test_a_filters_threshold_comes_from_validation_alone(cli, tmp_path):
    for number, split in enumerate(("train", "val", "test")):
        write_pairs(tmp_path / "data" / split, "ab", first_seed=2 * number)
    common = ("experiment=mfeu_folder", "model=tophat", "wandb.mode=disabled")
    cli(*common, "data.root=data", "output=first")
    assert (scores("first")["val/iou"], scores("first")["test/pd"]) == (1, 1)
    shutil.copytree("data", "other")
    for name in "ab":
        save(tmp_path / f"other/test/masks/{name}.png", np.roll(frame(9)[1], 5))
    cli(*common, "data.root=other", "output=second")
    assert read_card(Path("first")) == read_card(Path("second"))
    assert 0.1 < read_card(Path("first")).inference["threshold"] < 0.3

    cli("command=test", "checkpoint=first", "output=again")
    assert scores("again") == scores("first", "test/")
    cli(*common, "data.root=data", "inference.threshold=0.04", "output=given")
    assert scores("given")["val/iou"] < 0.1
    assert "no ONNX form" in cli("command=export", "checkpoint=first", code=2).err


@pytest.mark.parametrize("model", ["mpcm", "ipi", "fkrw"])
def test_a_filter_is_one_override(cli, infrared_root, model):
    cli("experiment=mfeu_folder", f"data.root={infrared_root}", f"model={model}", "wandb.mode=disabled", "output=run")
    assert scores("run")["test/pd"] > 0.8


@pytest.mark.parametrize("model", ["faster_rcnn", "retinanet", "fcos"])
def test_a_torchvision_detector_is_one_override(cli, fog_root, model):
    short = ("trainer.max_steps=1", "data.batch_size=1", "trainer.limit_val_batches=0", "trainer.limit_test_batches=1")
    cli(
        "experiment=fog_folder",
        f"data.root={fog_root}",
        f"model={model}",
        *(override for override in TINY_FOG if not override.startswith("teacher")),
        *short,
        "model.width=32",
        "output=run",
    )
    cli("command=test", "checkpoint=run", "output=again")
    assert scores("again") == scores("run", "test/")
    assert (read_card(Path("run")).network, Path("run/teachers").exists()) == (model, False)
