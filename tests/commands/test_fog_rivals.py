import json
from pathlib import Path

import pytest
import torch
import yaml
from hydra import compose, initialize_config_dir

from faintsight.commands.config.compose import CONF
from faintsight.models.fog import NETWORKS
from tests.samples import TINY_FOG, scores, weights

SHORT = ("data.batch_size=2", "trainer.limit_val_batches=0", "trainer.limit_test_batches=1")


def config(*overrides):
    with initialize_config_dir(str(CONF), version_base=None):
        return compose("config", list(overrides))


@pytest.mark.parametrize("setup", ["fog_demo quick", "fog_folder quick", "fog_folder tuned", "fog_folder paper"])
def test_all_detectors_have_one_backbone_input_and_length(setup):
    def conditions(model):
        cfg = config("experiment={}".format(*setup.split()), f"recipe={setup.split()[1]}", f"model={model}")
        share = 1 + cfg.teacher.clear_length + cfg.teacher.high_length if cfg.get("teachers") == "frozen" else 1
        lengths = [length and length * share for length in (cfg.trainer.max_steps, cfg.trainer.max_epochs)]
        return cfg.model.backbone, cfg.model.pretrained, cfg.augment, cfg.data.batch_size, lengths

    ours = conditions("three_encoder")
    assert {model: ours for model in NETWORKS} == {model: conditions(model) for model in NETWORKS}


def test_the_presets_name_built_in_detectors():
    first, second, every = (
        set(
            yaml.safe_load((CONF / f"sweep/fog_{name}.yaml").read_text())["hydra"]["sweeper"]["params"]["model"].split(
                ","
            )
        )
        for name in ("table1", "table2", "rivals")
    )
    assert second < first < every == set(NETWORKS)


def test_a_run_records_its_teachers_updates(fog_run):
    assert json.loads((fog_run / "run.json").read_text())["teacher_updates"] == 40 + 10


def tiny_run(root, model):
    own = (override for override in TINY_FOG if not override.startswith("teacher"))
    return ["experiment=fog_folder", f"data.root={root}", *own, *SHORT, f"model={model}"]


def test_cst_da_adapts_to_the_foggy_view_or_to_a_folder(cli, fog_root, tmp_path):
    from PIL import Image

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
