"""The rival infrared networks: their size, their shapes, and that they run wherever MFEU-Net does."""

import pytest
import torch
from torch import nn

from faintsight.models import create_model
from faintsight.models.exported import Session, export
from faintsight.models.inference import folded
from faintsight.models.infrared.rivals.iou_losses import SLS, SoftIoU
from faintsight.models.infrared.rivals.lpnet import LPNet, sliding_softmax
from faintsight.models.infrared.rivals.mdvsfa import MDvsFA
from faintsight.models.infrared.rivals.pixel_losses import (
    CrossEntropy,
    MaskAndAttention,
    MaskAndCentres,
    MissesAndFalseAlarms,
)
from faintsight.models.registry import network_class

# Each network's published parameters in millions, and its loss.
RIVALS = {
    "dnanet": (4.697, SoftIoU()),
    "istdu": (2.752, MaskAndCentres(iou_weight=1)),
    "mdvsfa": (3.77, MissesAndFalseAlarms(error="cross_entropy")),
    "mlcl": (0.64, SoftIoU()),
    "lpnet": (0.9, MaskAndAttention()),
    "acm": (0.398, SoftIoU()),
    "uiunet": (50.54, CrossEntropy()),
    "mshnet": (4.066, SLS()),
}


def narrow(name, **arguments):
    torch.manual_seed(0)
    return create_model(name, width=8, **arguments)


def scenes(count, height, width):
    """Noise with one bright 4x4 target in each frame."""
    generator = torch.Generator().manual_seed(0)
    masks = torch.zeros(count, 1, height, width)
    for index, mask in enumerate(masks):
        mask[:, 8 + 4 * index : 12 + 4 * index, 20 - 8 * index : 24 - 8 * index] = 1
    return torch.randn(masks.shape, generator=generator) + 8 * masks, masks


@pytest.mark.parametrize("name", RIVALS)
def test_the_size_is_the_published_one(name):
    with torch.device("meta"):
        network = network_class(name)()
    assert sum(own.numel() for own in network.parameters()) == pytest.approx(RIVALS[name][0] * 1e6, rel=0.03)


@pytest.mark.parametrize("name", RIVALS)
def test_a_loss_needs_nothing_from_the_host(name):
    """The meta device has no values, so it refuses whatever would wait for a GPU, and any tensor left on the CPU."""
    maps = torch.zeros(2, 1, 64, 64, device="meta")
    assert all(term.is_meta for term in RIVALS[name][1]([maps] * 3, maps).values())


@pytest.mark.parametrize("name", RIVALS)
def test_one_crop_of_an_odd_size_trains_in_bf16_and_folds(name):
    model, (frames, masks) = narrow(name), scenes(1, 67, 73)
    with torch.autocast("cpu", torch.bfloat16):
        sum(model.loss_terms(frames, masks, RIVALS[name][1]).values()).backward()
    assert all(own.grad.isfinite().all() for own in model.parameters())
    with torch.no_grad():
        torch.testing.assert_close(folded(model.network)(frames), model.network.eval()(frames), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", RIVALS)
def test_a_few_updates_rank_the_targets_first(name):
    model, (frames, masks) = narrow(name), scenes(2, 32, 32)
    optimiser = torch.optim.Adam(model.parameters(), 0.01, fused=True)
    for _ in range(15):
        optimiser.zero_grad()
        sum(model.loss_terms(frames, masks, RIVALS[name][1]).values()).backward()
        optimiser.step()
    logits = model.network(frames)[0]
    assert (logits[masks == 1].median() > logits[masks == 0]).float().mean() > 0.9


@pytest.mark.parametrize(("name", "size"), [("mdvsfa", None), ("acm", 96)])
def test_onnx_agrees_at_another_size(name, size, tmp_path):
    model, (frames, _) = narrow(name, size=size), scenes(3, 64, 96)
    with torch.no_grad():
        for _ in range(3):
            model.network(frames)  # BatchNorm's first statistics would flatten the output.
        export(model.for_inference("cpu"), tmp_path / "model.onnx")
        torch.testing.assert_close(Session(tmp_path / "model.onnx")(frames), model.graph(frames), atol=1e-6, rtol=1e-3)


def test_mdvsfa_averages_probabilities():
    fused, first, second = MDvsFA(width=8)(scenes(1, 32, 32)[0])
    torch.testing.assert_close(fused.sigmoid(), (first.sigmoid() + second.sigmoid()) / 2)


@pytest.mark.parametrize("stride", [7, 10, 15])
def test_lpnets_patches_return_to_their_places(stride):
    network, features = LPNet(width=8, stride=stride).eval(), torch.randn(2, 8, 64, 97)
    network.patch_network = nn.Conv2d(8, 1, 1)
    torch.testing.assert_close(network.by_patches(features), network.patch_network(features))


def test_lpnets_attention_ignores_what_is_far_away():
    scores = torch.randn(1, 1, 128, 512, generator=torch.Generator().manual_seed(0))
    scores[..., 64, 500] = 1000
    attention = sliding_softmax(scores)
    torch.testing.assert_close(attention[..., :128], sliding_softmax(scores[..., :256])[..., :128])
    assert attention[..., :120, :120].sum() == pytest.approx(1, abs=0.05)
    assert attention.isfinite().all()


def test_lpnets_min_max_stretches_each_prediction():
    network = narrow("lpnet", min_max=True).network
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    frames = scenes(2, 64, 64)[0]
    assert network(frames)[0].sigmoid().min() > 0.005
    probabilities = network.eval()(frames)[0].sigmoid().flatten(1)
    torch.testing.assert_close(torch.stack(probabilities.aminmax(dim=1)), torch.tensor([[0.0, 0], [1, 1]]))
