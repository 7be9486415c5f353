from pathlib import Path

import numpy as np
import pytest
import torch

from faintsight.callbacks.hard_crops import CHUNK
from faintsight.core.batches import UNSEARCHED, RequiredViews
from faintsight.datamodules.infrared.crops import REDRAWN
from faintsight.datamodules.infrared.datamodule import InfraredDataModule
from faintsight.models import load
from tests.samples import frame, same, save, scores, weights, write_pairs


def test_calibrated_weights_hold_their_threshold(cli, infrared_run, tmp_path):
    frames = np.random.default_rng(0).integers(40, 70, (12, 64, 80), np.uint8)
    (tmp_path / "empty").mkdir()
    np.save(tmp_path / "empty/stack.npy", frames[1:])
    save(tmp_path / "empty/first.png", frames[0])
    arguments = ("command=calibrate", f"checkpoint={infrared_run}", "source=empty")
    assert "needs false_per_frame=RATE" in cli(*arguments, code=2).err
    assert "on 12 frames" in cli(*arguments, "false_per_frame=0.25", "output=quiet").out
    quiet = load("quiet")
    assert quiet.settings.threshold != load(infrared_run).settings.threshold
    assert sum(len(quiet(own).targets) for own in frames) <= 3
    assert same(weights("quiet"), weights(infrared_run))


def test_false_targets_are_counted_by_the_frame(cli, tmp_path):
    write_pairs(tmp_path / "set", range(4))
    for seed in range(4):
        mask = frame(seed)[1]
        mask[-1, : 4 * seed : 4] = 255  # `seed` single pixels
        save(tmp_path / f"found/{seed}.png", mask)
    cli("command=score", "predictions=found", "truth=set/masks", "output=scored")
    assert scores("scored")["test/false_per_frame"] == 1.5


def test_hard_crops_and_generated_content_resume_exactly_with_any_workers(cli, infrared, monkeypatch):
    monkeypatch.setattr("faintsight.callbacks.hard_crops.DOUBT", np.array([0.001], np.float32))
    unscored = ["trainer.limit_val_batches=0", "trainer.limit_test_batches=0", "trainer.max_steps=7"]
    generated = [*infrared, *unscored, "augment.generated=1", "augment.faults=1", "augment.on_target=0"]
    arguments = [*generated, "callbacks=[hard_crops]", "model.high_pass=true", "model.antialias=true"]
    cli(*arguments, "output=unbroken")
    assert (torch.load("unbroken/checkpoints/last.ckpt")["callbacks"]["HardCrops"]["places"] >= 0).any()
    cli(*arguments, "trainer.max_time=00:00:00:00", "output=run")
    for _ in range(3):
        cli("resume=run", "trainer.max_time=00:00:00:00")
    assert not Path("run/metrics.json").exists()
    cli("resume=run", "data.workers=1")
    assert same(weights("run"), weights("unbroken"))


def test_hard_crops_search_a_sample_where_no_epoch_ends(cli, infrared, monkeypatch, tmp_path):
    monkeypatch.setattr("faintsight.callbacks.hard_crops.DOUBT", np.array([0.001], np.float32))
    write_pairs(tmp_path / "many", range(60))
    data = ["data.root=many", "data.val_fraction=0", "data.test_fraction=0.1", "trainer.limit_test_batches=0"]
    cli(*infrared, *data, "data.batch_size=2", "trainer.max_steps=6", "callbacks=[hard_crops]", "output=run")
    state = torch.load("run/checkpoints/last.ckpt")["callbacks"]["HardCrops"]
    assert state["done"] == 2
    assert len(state["places"]) > CHUNK == (state["places"][:, 0, 0] != UNSEARCHED).sum()

    module = InfraredDataModule("many", val_fraction=0, test_fraction=0.1, augment={"size": 64})
    module.read()
    module.false_alarms = torch.full_like(state["places"], UNSEARCHED)
    module.false_alarms[7] = 20
    crops = module.training_set(RequiredViews())
    rows = [crops._row(crops.entries[3], np.random.default_rng(seed)) for seed in range(400)]
    assert set(rows) == {3, 7} and rows.count(7) / 400 == pytest.approx(REDRAWN, abs=0.06)
