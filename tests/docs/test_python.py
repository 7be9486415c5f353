"""docs/python.md, with small networks and few updates."""

import inspect
import re

import pytest

from faintsight.models import create_model, load, track
from tests.samples import ROOT

SMALLER = {
    "max_steps=1000": "max_steps=9",
    '"resnet18.a1_in1k"': '"test_resnet"',
    "pretrained=True": "pretrained=False",
    '"width": 96': '"width": 8',
    "(192, 320)": "(64, 96)",
    '"size": 128': '"size": 64',
}
SCRIPTS = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)


@pytest.mark.parametrize(
    ("script", "task"), list(zip(SCRIPTS, ("infrared", "fog"), strict=True)), ids=["infrared", "fog"]
)
def test_a_script_fits_tests_and_saves_without_hydra(script, task, cli, tmp_path, infrared_root, fog_root):
    assert len(script.splitlines()) <= 15
    (tmp_path / "frames").symlink_to(infrared_root)
    (tmp_path / "streets").symlink_to(fog_root)
    for old, new in SMALLER.items():
        script = script.replace(old, new)
    made = {}
    exec(script, made)
    trainer, module, data = made["trainer"], made["module"], made["data"]
    assert trainer.global_step == 9
    assert {key: float(value) for key, value in trainer.callback_metrics.items()} == pytest.approx(module.scores)
    assert f"test/{'iou' if task == 'infrared' else 'map50'}" in module.scores
    assert set(load(f"{task}.safetensors").card.trained_on) == data.digests("train")


def test_the_library_interface_shows_its_signatures():
    first = [next(iter(inspect.signature(own).parameters)) for own in (load, track, create_model)]
    assert first == ["checkpoint", "frames", "network"]
