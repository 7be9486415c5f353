"""Where each gradient goes, and what counts as an update."""

import copy

import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins import MixedPrecision
from torch.utils.data import DataLoader

from faintsight.core.errors import UserError
from faintsight.lightning_modules.supervised import SupervisedModule
from faintsight.lightning_modules.three_encoder import ThreeEncoderModule
from faintsight.models import create_model
from faintsight.reporting.history import History
from tests.samples import fog_batch, same

NETWORK = {"backbone": "test_resnet", "head": "anchor_free", "width": 8}
PARTS = ("predictor", "clear_teacher", "high_teacher", "discriminator")


@pytest.fixture(scope="module")
def batch(fog_root):
    return fog_batch(fog_root)


def detector():
    torch.manual_seed(0)
    return create_model("three_encoder", "abc", inference={"size": 160}, **NETWORK)


def module(frozen=False, foggy_labels=True, steps=None, optim=None, **transfer):
    trained = ThreeEncoderModule(
        detector(),
        optim=optim or {"name": "sgd", "lr": 0.01, "momentum": 0},
        teachers="frozen" if frozen else "joint",
        transfer={"lambda2": 1, "texture_share": None} | transfer,
        foggy_labels=foggy_labels,
        steps=steps,
    )
    if frozen:
        trained.load_teachers(dict.fromkeys(("clear", "high"), detector().network.state_dict()))
    return trained


def fit(trained, batches, updates=1, **options):
    history = History(None, lambda: trainer.global_step)
    options |= {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = pl.Trainer(
        max_steps=updates, accelerator="cpu", logger=history, log_every_n_steps=1, limit_val_batches=0, **options
    )
    trainer.fit(trained, DataLoader(batches, batch_size=None, collate_fn=lambda own: own))
    return history.rows


def parameters(trained):
    return {
        part: {n: p.detach().clone() for n, p in getattr(trained, part).named_parameters()}
        for part in PARTS
        if getattr(trained, part, None)
    }


def changed(before, after):
    return {part for part in before if not same(before[part], after[part])}


def after_one_update(batch, **options):
    trained = module(**options)
    fit(trained, [batch])
    return parameters(trained)


@pytest.mark.parametrize("share", [None, 0.1])
def test_the_discriminators_step_changes_it_alone_and_the_encoders_step_does_not(batch, share):
    trained, seen = module(texture_share=share), []

    class Watch(pl.Callback):
        def on_before_backward(self, *_):
            seen.append(parameters(trained))

        def on_after_backward(self, *_):
            seen.append(
                {part for part in PARTS if any(p.grad is not None for p in getattr(trained, part).parameters())}
            )

    fit(trained, [batch], callbacks=[Watch()])
    start, first_gradients, between, second_gradients = seen
    assert first_gradients == changed(start, between) == {"discriminator"}
    assert second_gradients == changed(between, parameters(trained)) == set(PARTS[:3])


@pytest.mark.parametrize("dial", [{"lambda1": 50}, {"lambda2": 50}, {"lambda2": 50, "texture_share": 0.1}])
def test_guidance_and_texture_reach_the_student_alone(batch, dial):
    steps = {"gradient_clip_val": 0.5}
    assert changed(after_one_update(batch, steps=steps), after_one_update(batch, steps=steps, **dial)) == {"predictor"}


def test_with_a_weight_of_zero_nothing_trains_the_high_resolution_teacher(batch):
    assert "high_teacher" not in changed(parameters(module()), after_one_update(batch, high_weight=0))


def test_frozen_teachers_keep_weights_and_statistics(batch):
    trained = module(frozen=True)
    before = copy.deepcopy(trained.state_dict())
    fit(trained.train(), [batch], 2)
    moved = {
        name.partition(".")[0] for name, tensor in trained.state_dict().items() if not torch.equal(tensor, before[name])
    }
    assert moved == {"predictor", "discriminator"}


def test_without_foggy_labels_the_detection_loss_does_not_see_the_fog(batch):
    rows = [fit(module(foggy_labels=False), [own])[1] for own in (batch, batch._replace(foggy=255 - batch.foggy))]
    assert [rows[0][f"train/{name}"] == rows[1][f"train/{name}"] for name in ("class", "box", "guidance")] == [
        True,
        True,
        False,
    ]


def test_max_steps_schedule_and_ema_count_encoder_updates(batch):
    optim = {"name": "adamw", "lr": 0.01, "final_lr": 0, "ema": 0.9}
    trained = module(steps={"accumulate_grad_batches": 2}, optim=optim)
    start, rows = parameters(trained), fit(trained, [batch] * 3, 4)
    assert [row["lr"] for row in rows.values()] == pytest.approx([0.01, 0.0085355, 0.005, 0.0014645], rel=1e-4)
    assert [row["epoch"] for row in rows.values()] == [0, 0, 1, 1]
    assert {state["step"].item() for optimiser in trained.trainer.optimizers for state in optimiser.state.values()} == {
        4
    }
    assert trained.ema.updates == 4
    assert "predictor" in changed(start, parameters(trained))
    assert {"train/guidance", "train/texture", "train/discriminator_accuracy", "train/clear_box"} <= rows[4].keys()


def test_accumulating_a_batch_twice_is_one_step_on_it(batch):
    twice = module(texture=False, steps={"accumulate_grad_batches": 2})
    fit(twice, [batch] * 2)
    torch.testing.assert_close(parameters(twice), after_one_update(batch, texture=False))


@pytest.mark.parametrize("manual", [False, True])
@pytest.mark.parametrize("scaled", [False, True])
def test_clipping_sees_unscaled_gradients(batch, scaled, manual):
    optim, clipping = {"name": "sgd", "lr": 1, "momentum": 0}, {"gradient_clip_val": 0.25}
    trained = module(optim=optim, steps=clipping) if manual else SupervisedModule(detector(), optim=optim)
    before = parameters(trained)["predictor"]
    plugins = [MixedPrecision("16-mixed", "cpu", torch.GradScaler("cpu", init_scale=16))] if scaled else []
    fit(trained, [batch], plugins=plugins, **{} if manual else clipping)
    step = torch.cat([(after - before[name]).flatten() for name, after in parameters(trained)["predictor"].items()])
    assert step.norm().item() == pytest.approx(0.25, rel=1e-3)


@pytest.mark.parametrize("backbone", ["test_efficientnet", "test_resnet"])
def test_synchronised_batchnorm_computes_the_same_function(backbone):
    trained = SupervisedModule(create_model("three_encoder", "a", inference={"size": 64}, backbone=backbone, width=8))
    images = 255 * torch.rand(2, 3, 64, 64)
    before = trained.eval().predictor.network.encoder(images)
    trained.trainer = pl.Trainer(accelerator="cpu", devices=2, strategy="ddp", sync_batchnorm=True, logger=False)
    trained.setup("fit")
    converter = trained.trainer.strategy._layer_sync
    converted = converter.apply(trained)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in converted.modules())
    for own in (converted, converter.revert(converted)):
        torch.testing.assert_close(own.eval().predictor.network.encoder(images), before)


def test_frozen_teachers_must_be_given(batch):
    with pytest.raises(UserError, match="load_teachers"):
        fit(ThreeEncoderModule(detector(), teachers="frozen"), [batch])
