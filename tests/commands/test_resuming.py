"""Stopping a run at any point, going on with it, and making it longer."""

import csv
import json
import shutil
from pathlib import Path

import pytest
import torch

from faintsight.callbacks import checkpoint
from tests.samples import same, scores, weights

NO_REPORT = "trainer.limit_test_batches=0"


@pytest.fixture
def killed_copies(monkeypatch, tmp_path):
    """The folder `run` as a kill would leave it just before each file appears, by that file's name."""
    copies, replace, run = {}, Path.replace, tmp_path / "run"

    def copying(partial, target):
        if run in target.parents and (run / "config.yaml").exists():
            name = f"{len(copies):02} {target.relative_to(run)}"
            copies[name] = shutil.copytree(run, tmp_path / f"killed{len(copies)}")
        return replace(partial, target)

    monkeypatch.setattr(Path, "replace", copying)
    monkeypatch.setattr(checkpoint, "MAX_SHARE_OF_TIME", 1)
    return copies


@pytest.mark.parametrize("task", ["infrared", "fog"])
def test_a_kill_before_any_file_resumes_to_the_unbroken_weights(cli, request, killed_copies, task):
    cli(*request.getfixturevalue(task), "trainer.max_steps=4", "trainer.limit_val_batches=1", NO_REPORT, "output=run")
    chosen = {name.partition(" ")[2]: folder for name, folder in killed_copies.items()}
    assert {"checkpoints/last.ckpt", "model.safetensors", "report.html", "metrics.json"} <= chosen.keys()
    assert task == "infrared" or sum(name.startswith("teachers") and "metrics" in name for name in chosen) == 2
    for name, folder in chosen.items():
        if name.endswith(("last.ckpt", "metrics.json")):
            cli(f"resume={folder}")
            assert same(weights(folder), weights("run")), name
            assert scores(folder) == scores("run")


@pytest.mark.parametrize(("task", "workers"), [("infrared", 0), ("infrared", 1), ("fog", 0)])
def test_a_run_that_is_out_of_time_says_so_and_resumes_within_its_epoch(cli, request, task, workers):
    arguments = [*request.getfixturevalue(task), "trainer.max_steps=5", NO_REPORT, "trainer.limit_val_batches=0"]
    cli(*arguments, "output=unbroken")
    limit = ["trainer.max_time=00:00:00:00", f"data.workers={workers}"]
    assert "Stopped at trainer.max_time" in cli(*arguments, *limit, "output=run").out
    assert "Stopped at trainer.max_time" in cli("resume=run", *limit).out
    assert not Path("run/metrics.json").exists()
    cli("resume=run")
    assert same(weights("run"), weights("unbroken"))


@pytest.mark.parametrize("task", ["infrared", "fog"])
def test_a_finished_run_is_extended_and_keeps_its_earlier_result(cli, request, task):
    constant = ["optim.warmup=0", "optim.final_lr=1", "optim.fixed_norm=0", NO_REPORT]
    arguments = [*request.getfixturevalue(task), *constant, *(["teachers=joint"] if task == "fog" else [])]
    cli(*arguments, "trainer.max_steps=6", "output=run")
    short = weights("run")
    assert "give a greater value" in cli("resume=run", "trainer.max_steps=2", code=2).err
    cli("resume=run", "trainer.max_steps=7")
    cli(*arguments, "trainer.max_steps=7", "output=long")
    assert same(weights("run"), weights("long"))
    assert same(weights("run/earlier/6"), short)
    assert json.loads(Path("run/run.json").read_text())["updates"] == 7
    assert "finished already" in cli("resume=run").out


def test_a_fine_tuning_resumes_after_its_parent_and_its_list_have_moved(cli, infrared, infrared_run, killed_copies):
    shutil.copytree(infrared_run, "parent")
    Path("few.txt").write_text("\n".join(f"train{index}" for index in range(8)))
    cli(*infrared, "checkpoint=parent", "data.train_list=few.txt", NO_REPORT, "output=run")
    shutil.rmtree("parent")
    Path("few.txt").unlink()
    folder = next(folder for name, folder in killed_copies.items() if name.endswith("last.ckpt"))
    cli(f"resume={folder}")
    assert same(weights(folder), weights("run"))


def test_the_best_weights_are_kept_and_an_early_stop_holds_across_a_kill(cli, infrared, killed_copies):
    # Seeking the lowest IoU makes an early validation the best.
    worst_first = ["callbacks.best.mode=min", "callbacks.early_stopping.mode=min"]
    arguments = [*infrared, "callbacks=[best,early_stopping]", *worst_first, NO_REPORT]
    cli(*arguments, "trainer.max_steps=600", "optim.lr=0.05", "trainer.check_val_every_n_epoch=2", "output=run")
    rows = csv.DictReader(Path("run/history.csv").read_text().splitlines())
    ious = [float(row["val/iou"]) for row in rows if row["val/iou"]][:-1]  # The last row holds the final scores.
    assert len(ious) == 5
    assert scores("run")["val/iou"] == pytest.approx(min(ious))
    assert torch.load("run/checkpoints/last.ckpt", weights_only=True)["global_step"] == 36
    saved = [folder for name, folder in killed_copies.items() if name.endswith(("last.ckpt", "metrics.json"))]
    for folder in (saved[-6], saved[-1]):
        cli(f"resume={folder}")
        assert same(weights(folder), weights("run"))
