import json
from pathlib import Path

import pytest
import torch
import yaml
from hydra import compose, initialize_config_dir
from PIL import Image

from faintsight.commands.config.compose import CONF
from faintsight.models import fog as detectors
from tests.samples import TINY_FOG, scores, weights

NETWORKS = [name for name in detectors.NETWORKS if name != "ready"]  # That one comes with its weights.
SHORT = ("data.batch_size=2", "trainer.limit_val_batches=0", "trainer.limit_test_batches=1")


def config(*overrides):
    with initialize_config_dir(str(CONF), version_base=None):
        return compose("config", list(overrides))


@pytest.mark.parametrize("setup", ["fog_demo quick", "fog_folder quick", "fog_folder tuned"])
def test_all_detectors_have_one_backbone_input_and_length(setup):
    def conditions(model):
        cfg = config("experiment={}".format(*setup.split()), f"recipe={setup.split()[1]}", f"model={model}")
        share = 1 + cfg.teacher.clear_length + cfg.teacher.high_length if cfg.get("teachers") == "frozen" else 1
        lengths = [length and length * share for length in (cfg.trainer.max_steps, cfg.trainer.max_epochs)]
        return cfg.model.backbone, cfg.model.pretrained, cfg.augment, cfg.data.batch_size, lengths

    ours = conditions("three_encoder")
    assert dict.fromkeys(NETWORKS, ours) == {model: conditions(model) for model in NETWORKS}


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("gfl", ("resnet50.tv_in1k", 1333, 16, 12, 0.01)),
        ("cpm_rcnn", ("resnet50.tv_in1k", 1333, 16, 24, 0.02)),
        ("cst_da", ("vgg16.tv_in1k", 1000, 1, 16, 0.001)),
    ],
)
def test_the_paper_recipe_gives_a_rival_its_authors_settings(model, settings):
    cfg = config("experiment=fog_coco", "recipe=paper", f"model={model}")
    batch = cfg.data.batch_size * cfg.trainer.accumulate_grad_batches
    assert (cfg.model.backbone, cfg.augment.size, batch, cfg.trainer.max_epochs, cfg.optim.lr) == settings
    assert cfg.optim.name == "sgd"


def test_the_presets_name_built_in_detectors():
    def models(preset):
        sweeper = yaml.safe_load((CONF / f"sweep/{preset}.yaml").read_text())["hydra"]["sweeper"]
        return set(sweeper["params"]["model"].split(","))

    assert models("fog_table2") < models("fog_table1") < models("fog_rivals") == set(NETWORKS)


def test_a_run_records_its_teachers_updates(fog_run):
    assert json.loads((fog_run / "run.json").read_text())["teacher_updates"] == 40 + 10


def tiny_run(root, model):
    own = (override for override in TINY_FOG if not override.startswith("teacher"))
    return ["experiment=fog_folder", f"data.root={root}", *own, *SHORT, f"model={model}"]


def test_cst_da_adapts_to_the_foggy_view_or_to_a_folder(cli, fog_root, tmp_path):
    run = [*tiny_run(fog_root, "cst_da"), "model.proposals=16", "model.regions=8", "trainer.max_steps=2"]
    cli(*run, "trainer.log_every_n_steps=1", "output=foggy")
    assert yaml.safe_load(Path("foggy/config.yaml").read_text())["data"]["foggy_labels"] is False
    assert {"train/domain", "train/agreement"} < set(Path("foggy/history.csv").read_text().splitlines()[0].split(","))
    cli("command=test", "checkpoint=foggy", "output=again")
    assert scores("again") == scores("foggy", "test/")
    assert "no ONNX form" in cli("command=export", "checkpoint=foggy", code=2).err

    (tmp_path / "photos").mkdir()
    Image.new("RGB", (160, 96), "gray").save(tmp_path / "photos/a.png")
    cli(*run, "data.unlabelled=photos", "output=folder")
    first, second = (weights(name)["pyramid.encoder.backbone.conv1.0.weight"] for name in ("foggy", "folder"))
    assert not torch.equal(first, second)
