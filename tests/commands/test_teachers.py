"""Methods that learn from a teacher's predictions."""

import numpy as np
import pytest
import torch

from faintsight.core.batches import Detections, RequiredViews
from faintsight.datamodules.fog.datamodule import FogDataModule
from faintsight.datamodules.fog.pseudo_labels import PseudoLabels
from faintsight.datamodules.sampling import Draw
from faintsight.lightning_modules.self_training import SelfTrainingModule
from faintsight.models.fog.network import Stages
from faintsight.models.fog.paired import PairedTexture
from faintsight.models.infrared.loss import soft_cross_entropy
from faintsight.models.weights import read_weights
from tests.samples import same, save, scores, weights


def test_photos_are_drawn_once_labelled_with_sure_boxes_as_objects_and_doubtful_ones_ignored(fog_root):
    photo = np.full((96, 160, 3), 255, np.uint8)
    data = FogDataModule(fog_root, augment={"size": 160, "crop": (96, 160), "flips": False})
    data.read()
    data.pseudo_labels = PseudoLabels([lambda: photo], 0.5)
    crops, draws = data.training_set(RequiredViews()), [Draw(0, position, 0) for position in range(20)]
    assert not (crops[draws].foggy == 255).all((1, 2, 3)).any()
    boxes = np.array([[1.0, 2, 30, 40], [50, 50, 70, 70], [90, 9, 99, 19]])
    data.pseudo_labels.label(0, Detections(boxes, np.array([0.9, 0.3, 0.1]), np.array([2, 1, 0])), 0.5, 0.2)
    batch = crops[draws]
    drawn = (batch.foggy == 255).all((1, 2, 3))
    assert 5 <= drawn.sum() <= 15
    found = [part[drawn][0][batch.targets.labels[drawn][0] >= 0].tolist() for part in batch.targets]
    assert found == [boxes[:2].tolist(), [2, 1], [False, True]]


def test_self_training_under_its_own_average_resumes_to_the_same_weights(cli, fog, tmp_path, monkeypatch):
    for number in range(3):
        save(
            tmp_path / f"photos/{number}.png",
            np.random.default_rng(number).integers(256, size=(90, 150, 3), dtype="u1"),
        )
    overrides = [own for own in fog if "teacher" not in own] + ["method=self_training", "trainer.max_steps=8"]
    assert "data.unlabelled=DIR" in cli(*overrides, code=2).err
    overrides += ["data.unlabelled=photos", "method.burn_in=0.2", "method.threshold=0.002", "method.share=0.6"]
    overrides += [
        "augment.mosaic=0.5",
        "augment.photometric=0.5",
        "augment.varied_fog=0.5",
        "trainer.limit_test_batches=0",
    ]
    assert "no epoch would begin" in cli(*overrides, "method.burn_in=0.9", code=2).err
    cli(*overrides, "output=unbroken")
    assert len(read_weights(tmp_path / "unbroken")[0].trained_on) == 8 + 3
    with monkeypatch.context() as patch:
        step = SelfTrainingModule.training_step
        patch.setattr(
            SelfTrainingModule, "training_step", lambda *own: exit(1) if own[0].global_step == 5 else step(*own)
        )
        cli(*overrides, "output=broken", code=1)
    assert torch.load("broken/checkpoints/last.ckpt")["pseudo_labels"]["table"].isfinite().all()
    cli("resume=broken")
    assert same(weights("broken"), weights("unbroken"))


def test_a_student_that_shows_the_teachers_boxes_at_half_size_has_no_paired_box_or_score_loss():
    torch.manual_seed(0)
    strides = (8, 16, 32)
    pyramid, outputs = ([torch.randn(2, width, 64 // own, 96 // own) for own in strides] for width in (8, 6))
    outputs[0][:, 4:] = -20  # so that the teacher's stride-16 cells are the better ones
    own = [torch.randn_like(level) for level in outputs]
    windows = [(0, 0), (16, 40)]
    for sample, (top, left) in enumerate(windows):
        own[0][sample, :, top // 8 : top // 8 + 4, left // 8 : left // 8 + 6] = outputs[1][sample]
    terms = PairedTexture(8, strides)(Stages([], pyramid, own), Stages([], pyramid, outputs), windows)[0]
    assert [terms["paired_boxes"].item(), terms["paired_scores"].item()] == pytest.approx([0, 0], abs=1e-4)
    assert PairedTexture(8, strides)(*[Stages([], pyramid, outputs)] * 2, windows)[0]["paired_boxes"] > 0.3


@pytest.mark.parametrize("teachers", ["frozen", "joint"])
def test_paired_texture_trains_with_a_stride_4_level(cli, fog, tmp_path, teachers):
    cli(*fog, f"teachers={teachers}", "loss.paired=1", "model.finest=4", "trainer.limit_test_batches=0", "output=run")
    assert weights("run")["neck.smooth.3.0.weight"].shape == (16, 16, 3, 3)
    assert "train/paired_maps" in (tmp_path / "run/history.csv").read_text()


def test_distillation_matches_a_worked_case():
    own, taught = torch.tensor([0.0, 2.0]), torch.tensor([2 * np.log(3), 2.0])
    divergence = 0.75 * np.log(0.75 / 0.5) + 0.25 * np.log(0.25 / 0.5)
    assert soft_cross_entropy(own, taught).item() == pytest.approx(divergence / (0.75 + 1 / (1 + np.exp(-1))))


def test_the_small_network_is_distilled_and_exported(cli, infrared, infrared_run, tmp_path):
    overrides = [own for own in infrared if not own.startswith("model.")] + ["model=small_unet", "model.widths=[8,8]"]
    taught = ["method=distillation", f"teacher.checkpoint={infrared_run}", "trainer.max_steps=60", "optim.lr=0.05"]
    swapped = cli(
        *overrides,
        *taught,
        "data.test_list=" + str(infrared_run / "splits/train.txt"),
        "data.train_list=" + str(infrared_run / "splits/test.txt"),
        code=2,
    )
    assert "were trained on" in swapped.err
    cli(*overrides, *taught, "output=small")
    assert scores("small")["test/iou"] > 0.5
    cli("command=export", "checkpoint=small", "output=exported")
    cli("command=test", "checkpoint=exported/model.onnx", infrared[1], "output=again")
    assert scores("again")["test/iou"] == pytest.approx(scores("small")["test/iou"], abs=2e-3)
