"""docs/extending.md, run as a user would: from an installed wheel, in a folder with its own `models` package."""

import csv
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.samples import ROOT, scores

PAGE = (ROOT / "docs/extending.md").read_text()
pytestmark = pytest.mark.xdist_group("extending")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    source, site = tmp_path_factory.mktemp("source") / "copy", tmp_path_factory.mktemp("site")
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "runs", "data", "build", "tests", "*.egg-info"))
    shutil.copytree(ROOT / "conf/data", source / "conf/data")
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, source], check=True)
    return site


@pytest.fixture(scope="module")
def project(tmp_path_factory, installed):
    folder = tmp_path_factory.mktemp("project")
    for name, text in re.findall(r"`([\w/]+\.(?:py|yaml))`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "models/__init__.py").touch()
    for line in re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].splitlines():
        command = [installed / "bin/faintsight", *shlex.split(line)[1:], "wandb.mode=disabled"]
        subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(installed)}, check=True)
    return folder


def test_the_wheel_holds_one_top_level_name(installed):
    assert {path.name for path in installed.iterdir() if path.suffix != ".dist-info"} == {"bin", "faintsight"}


def test_every_part_of_the_page_took_effect(project):
    run = project / "runs/mine"
    config, rows = yaml.safe_load((run / "config.yaml").read_text()), (run / "history.csv").read_text().splitlines()
    assert (config["optim"]["lr"], config["augment"]["stripes"]["strength"]) == (0.02, 0.01)
    assert {"train/Tversky", "train/mirror", "epoch_seconds", "lr-Muon/pg1"} <= set(csv.DictReader(rows).fieldnames)
    assert len(list(run.glob("checkpoints/epoch=*.ckpt"))) == 3
    assert any(run.glob("tensorboard/events.*"))
    assert scores(run)["test/iou"] > 0.2
    assert scores(project / "runs/mine-test") == scores(run, "test/")


def test_a_stored_import_path_is_not_followed(project, cli):
    run = project / "runs/mine"
    assert "give its model= again" in cli("command=test", f"checkpoint={run}", code=2).err
    assert "never followed" in cli(f"repeat={run}", code=2).err
    assert "never followed" in cli(f"resume={run}", "trainer.max_steps=151", code=2).err
