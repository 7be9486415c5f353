"""Users' own parts and YAML: what wins, and how a misfit is named."""

import sys
from pathlib import Path

import pytest
import yaml

from faintsight.models import registry
from tests.samples import run_process, same, scores, weights

PARTS = """
import pytorch_lightning as pl
from torch import nn
from faintsight.lightning_modules.base import BaseModule

class Listed(nn.Conv2d):
    def __init__(self, width=1):
        super().__init__(1, 1, 3, padding=1)
    def forward(self, frames):
        return [super().forward(frames)]
class Probabilities(Listed):
    def forward(self, frames):
        return super().forward(frames)[0].sigmoid()
class Halved(Listed):
    def forward(self, frames):
        return super().forward(frames)[0][..., ::2]
class PerPixel(nn.Module):
    def forward(self, logits, masks):
        return (logits - masks) ** 2
class Detached(nn.Module):
    def forward(self, logits, masks):
        return logits.detach().mean()
class ImageOnly:
    def __call__(self, image, labels, rng):
        return image
class Idle(BaseModule):
    pass
"""
UNSCORED = ("trainer.limit_test_batches=0", "trainer.limit_val_batches=0")


@pytest.fixture
def own(cli, tmp_path, monkeypatch, infrared):
    """The command line, after writing YAML files by `group/name` into the user's config folder."""
    (tmp_path / "own_parts.py").write_text(PARTS)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.delitem(sys.modules, "own_parts", raising=False)

    def call(files, *arguments, code=0):
        for name, text in files.items():
            (tmp_path / "conf" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "conf" / f"{name}.yaml").write_text(text)
        tiny = [override for override in infrared if not override.startswith("model.")]
        return cli("--config-dir", "conf", *tiny, *UNSCORED, *arguments, code=code)

    return call


@pytest.mark.parametrize(
    ("group", "text", "message"),
    [
        ("model", "{name: own, target: 'own_parts:Probabilities'}", "returns probabilities"),
        ("model", "{name: own, target: 'own_parts:Halved'}", "Return logits of that shape"),
        ("model", "{name: own, target: 'own_parts:Listed', widht: 2}", "Did you mean width?"),
        ("model", "{name: own, target: 'own_parts:Absent'}", "cannot be imported"),
        ("loss", "_target_: own_parts.PerPixel", "Return a scalar tensor"),
        ("loss", "_target_: own_parts.Detached", "No gradient flows"),
        ("loss", "{_target_: own_parts.PerPixel, alpha: 1}", "alpha"),
        ("augment", "mine: {_target_: own_parts.ImageOnly}", "must return (image, labels)"),
        ("augment", "mine: {_target_: own_parts.PerPixel}", "is no transform"),
        ("callbacks", "mine: {_target_: own_parts.PerPixel}", "Name a subclass of"),
        ("callbacks", "mine: {_target_: pytorch_lightning.callbacks.EarlyStopping, monitor: val/IoU}", "val/iou"),
        ("callbacks", "mine: {_target_: pytorch_lightning.callbacks.EarlyStopping, monitor: test/iou}", "does not log"),
        ("logger", "mine: {_target_: pytorch_lightning.loggers.CSVLogger, nmae: x}", "Did you mean name?"),
        ("method", "_target_: own_parts.Idle", "has no training_step"),
        ("method", "_target_: own_parts.PerPixel", "BaseModule"),
        ("optim", "{name: adamww}", "Did you mean adamw?"),
        ("optim", "{learning_rate: 1}", "Choose from: ema, final_lr"),
    ],
)
def test_a_misfit_is_named_before_anything_is_written(own, group, text, message):
    error = own({f"{group}/own": text}, f"{group}=own", "trainer.limit_val_batches=1", "output=run", code=2).err
    assert message in error
    assert len(error.splitlines()) <= 3
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("+callbacks.x=3", "Nothing reads the key callbacks.x"),
        ("+track=true", "Nothing reads the key track"),
        ("+data.bach_size=2", "Nothing reads the key data.bach_size"),
        ("+inference.treshold=0.2", "Did you mean threshold?"),
        ("source=.", "command=train does not read source"),
        ("callbacks=[bets]", "Did you mean best?"),
        ("data.unlabelled=${data.root}/train/images", "reads no unlabelled images"),
    ],
)
def test_a_key_that_nothing_reads_is_refused(cli, infrared, arguments, message):
    assert message in cli(*infrared, *arguments.split(), code=2).err


def test_two_files_that_name_no_entry_do_not_merge_silently(own):
    files = {
        "callbacks/first": "_target_: pytorch_lightning.callbacks.LearningRateMonitor",
        "callbacks/second": "_target_: pytorch_lightning.callbacks.Timer",
    }
    own(files, "callbacks=[first,second]", "trainer.log_every_n_steps=1", "output=run")
    assert yaml.safe_load(Path("run/config.yaml").read_text())["callbacks"].keys() == {"first", "second"}
    assert "lr-Muon" in Path("run/history.csv").read_text()


@pytest.mark.parametrize("recipe", ["quick", "paper"])
def test_yaml_wins_over_a_recipe_and_the_command_line_over_both(own, recipe):
    text = "# @package _global_\nmodel: {name: own, target: 'own_parts:Listed'}\noptim: {lr: 0.123, ema: 0.5}"
    own({"model/own": text}, "model=own", f"recipe={recipe}", "optim.ema=0.25", "output=run")
    optim = yaml.safe_load(Path("run/config.yaml").read_text())["optim"]
    assert (optim["lr"], optim["ema"]) == (0.123, 0.25)


def test_a_model_file_of_keys_alone_trains_and_tests(own):
    own({"model/own": "name: own\ntarget: own_parts:Listed\nwidth: 8"}, "model=own", "output=run")
    own({}, "model=own", "command=test", "checkpoint=run", "trainer.limit_test_batches=1", "output=test")
    assert "test/iou" in scores("test")


def test_every_optimiser_trains_another_model(own):
    files = {"optim/own": "{_target_: torch.optim.RMSprop, alpha: 0.9}"}
    choices = ["optim=adam", "optim=sgd", "optim=own", "optim.name=lion"]
    for number, choice in enumerate(choices):
        own(files, choice, f"output={number}")
    assert len({weights(str(number))["heads.0.weight"].sum().item() for number in range(4)}) == 4


STOCK = """
stop: {_target_: pytorch_lightning.callbacks.EarlyStopping, monitor: val/iou, mode: max, patience: 3, min_delta: 2}
top: {_target_: pytorch_lightning.callbacks.ModelCheckpoint, monitor: val/iou, mode: max, save_last: true}
rates: {_target_: pytorch_lightning.callbacks.LearningRateMonitor}
"""


def test_stock_callbacks_and_tensorboard_work_on_two_ranks_and_across_a_resume(infrared, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    (tmp_path / "conf/callbacks").mkdir(parents=True)
    (tmp_path / "conf/callbacks/stock.yaml").write_text(STOCK)
    parts = ["--config-dir", "conf", "callbacks=stock", "logger=tensorboard", "trainer.limit_test_batches=0"]
    often = ["trainer.check_val_every_n_epoch=1", "trainer.log_every_n_steps=1"]
    run_process(*parts, *infrared, *often, "trainer.devices=2", "trainer.max_steps=4", "output=run", cwd=tmp_path)
    run_process(*parts, "resume=run", "trainer.max_steps=100", cwd=tmp_path)
    events = EventAccumulator(str(tmp_path / "run/tensorboard")).Reload()
    # Two updates an epoch. No score improves by 2, so the fourth validation is the last, counting across the resume.
    assert [event.step for event in events.Scalars("train/loss")] == list(range(1, 9))
    assert len(events.Scalars("lr-Muon/pg1")) == 8
    assert events.Scalars("val/iou")[-1].value == pytest.approx(scores(tmp_path / "run")["val/iou"])
    (best,) = (tmp_path / "run/checkpoints").glob("epoch=*.ckpt")
    assert weights(best).keys() == weights(tmp_path / "run").keys()
    assert same(weights(tmp_path / "run/checkpoints/last.ckpt"), weights(tmp_path / "run"))


def test_a_users_network_may_have_a_built_in_name_but_its_file_is_never_hidden(own):
    network = {"model/acm": "{name: acm, target: 'own_parts:Listed'}"}
    assert "Rename the file" in own(network, "model=acm", code=2).err
    own({"model/mine": network["model/acm"]}, "model=mine", "output=run")
    assert weights("run").keys() == {"weight", "bias"}
