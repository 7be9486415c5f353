import math

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn

from faintsight.core.batches import BoxTargets, RequiredViews
from faintsight.core.errors import UserError
from faintsight.datamodules.fog.datamodule import FogDataModule
from faintsight.metrics.detection import DetectionMetrics
from faintsight.models.card import Card
from faintsight.models.fog import transfer
from faintsight.models.fog.detector import Detector
from faintsight.models.fog.encoder import Encoder
from faintsight.models.fog.network import FogDetector
from faintsight.models.inference import folded
from tests.samples import loaded

HEADS = ["anchors", "anchor_free"]


def detector(network, size):
    return Detector(network, Card(task="fog", network="test", arguments={}, inference={"size": size}))


def targets(box, label=0, ignored=False):
    return BoxTargets(
        torch.tensor([[box]] * 2, dtype=torch.float32), torch.full((2, 1), label), torch.full((2, 1), ignored)
    )


@pytest.mark.parametrize("head", HEADS)
def test_each_head_overfits_a_few_images(fog_root, head):
    torch.manual_seed(0)
    data = FogDataModule(fog_root, augment={"size": 160, "crop": (96, 160), "flips": False}, beta=0)
    data.setup()
    batch = data.training_set(RequiredViews())[[(0, index, index) for index in range(3)]]
    network = FogDetector(3, "test_resnet", head, 32)
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(120):
        sum(network.learn(batch.foggy.float(), batch.targets)[0].values()).backward()
        optimiser.step()
        optimiser.zero_grad()
    images, truths = zip(*(loaded(data.main, index, "train") for index in range(3)), strict=True)
    metric = DetectionMetrics(3)
    metric.update(range(3), detector(network, 160).for_inference("cpu").predict(images), truths)
    assert metric.compute()["map50"] >= 0.9


@pytest.mark.parametrize("head", HEADS)
def test_ignored_regions_teach_nothing_and_empty_images_teach_background(head):
    torch.manual_seed(0)
    network, images = FogDetector(2, "test_resnet", head, 8), torch.rand(2, 3, 64, 64) * 255

    def loss(given):
        return sum(network.learn(images, given)[0].values()).item()

    assert loss(targets([0, 0, 64, 64], ignored=True)) == 0
    assert 0 < loss(targets([0, 0, 0, 0], label=-1)) < math.inf
    assert 0 < loss(targets([0, 0, 1, 1])) < math.inf


def test_the_anchor_loss_by_hand():
    head = FogDetector(2, "test_resnet", "anchors", 8).head
    levels = [torch.zeros(2, 21, side, side) for side in (8, 4, 2)]
    # Exactly the first anchor, 10x13, but 2 px right of its cell's centre.
    terms = head.loss(levels, targets([17, 13.5, 27, 26.5]))
    assert terms["class"].item() == pytest.approx(math.log(2))
    assert terms["box"].item() == pytest.approx((2 - 130 / 4096) * 0.25**2)
    assert terms["confidence"].item() == pytest.approx(0.25 * 3 * (64 + 16 + 4))


def test_guidance_is_the_students_kl_from_the_teacher():
    student, teacher = torch.tensor([[[[0.0, 0.0]]]]), torch.tensor([[[[0.0, math.log(3)]]]], requires_grad=True)
    loss = transfer.guidance([student], [teacher])
    assert loss.item() == pytest.approx(0.5 * math.log(0.5 / 0.25) + 0.5 * math.log(0.5 / 0.75))
    assert not loss.requires_grad


def test_gan_losses_are_finite_at_extreme_logits():
    sure = torch.tensor([[100.0]])
    assert [value.item() for value in transfer.discriminator_loss(sure, -sure)] == [200, 0]
    assert transfer.texture_loss(-sure).item() == 100


def test_a_shared_gradient_has_its_share_of_the_norm():
    leaf = torch.zeros(2, requires_grad=True)
    maps = leaf * 1
    transfer.add_as_share(maps, torch.tensor([0.0, 1e-9]), 0.1)
    (5 * maps[0]).backward()
    assert leaf.grad.tolist() == pytest.approx([5, 0.5])


def test_new_modules_change_nothing_at_first_and_folding_keeps_the_output():
    torch.manual_seed(0)
    full, images = FogDetector(2, "test_resnet", "anchor_free", 8), torch.rand(2, 3, 64, 96) * 255
    torch.manual_seed(0)
    plain = FogDetector(2, "test_resnet", "anchor_free", 8, fusion=False, enrichment=False)
    torch.testing.assert_close(full(images), plain(images))
    torch.testing.assert_close(folded(full)(images), full.eval()(images), atol=1e-3, rtol=1e-3)


class Fixed(nn.Module):
    def forward(self, images):
        boxes = torch.tensor([[[8.0, 8, 16, 16], [8, 8, 16, 17], [60, 15, 90, 32], [0, 25, 9, 31]]])
        return boxes, torch.tensor([[[0.9], [0.8], [0.7], [0.6]]])


def test_boxes_are_suppressed_clipped_and_mapped_back():
    found = detector(Fixed(), 64)(np.zeros((200, 640, 3), np.uint8))
    assert found.boxes.tolist() == [[80, 80, 160, 160], [600, 150, 640, 200]]


def test_pretrained_weights_come_from_a_file_or_the_message_says_what_to_do(tmp_path):
    source, encoder = timm.create_model("test_resnet"), Encoder("test_resnet")
    save_file(source.state_dict(), tmp_path / "w.safetensors")
    encoder.load_pretrained(tmp_path / "w.safetensors")
    assert torch.equal(encoder.backbone.layer2[0].conv1.weight, source.layer2[0].conv1.weight)
    with pytest.raises(UserError, match=r"model.pretrained=FILE.*model.pretrained=false"):
        encoder.load_pretrained(None)
    with pytest.raises(UserError, match="not a timm model"):
        Encoder("hf-hub:someone/something")
