import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from faintsight.models.card import Card
from faintsight.models.inference import folded, widen
from faintsight.models.infrared.attention import MCSAM
from faintsight.models.infrared.loss import DiceFocal
from faintsight.models.infrared.mfeu import MFEUNet
from faintsight.models.infrared.segmenter import Segmenter
from faintsight.models.infrared.tiles import spans
from tests.samples import normalise


@pytest.mark.parametrize("options", [{}, {"body": "rsurd"}, {"body": "resnet"}, {"attention": False}])
def test_any_size_works_and_every_parameter_learns(options):
    torch.manual_seed(0)
    network = MFEUNet([4, 4, 8, 8, 8, 8], side_outputs=1, **options)
    outputs = network(torch.randn(2, 1, 70, 45))
    assert [tuple(output.shape[2:]) for output in outputs] == [(70, 45), (35, 23)]
    sum(output.sum() for output in outputs).backward()
    assert all(parameter.grad is not None for parameter in network.parameters())
    assert network.eval()(torch.randn(1, 1, 1, 3))[0].shape == (1, 1, 1, 3)


@pytest.mark.parametrize(("body", "depths"), [("rsu", [4, 3, 2, 1]), ("rsurd", [5, 4, 3, 2])])
def test_stages_follow_table_1(body, depths):
    network = MFEUNet([4] * 6, body)
    for half in (network.encoder, network.decoder):
        assert [len(block.body.down) for block in half[:4]] == depths
        assert [len(block.body.branches) for block in half[4:]] == [4, 4]


def test_rewriting_for_inference_keeps_the_output():
    torch.manual_seed(0)
    network, frames = MFEUNet([4] * 6), torch.randn(2, 1, 64, 64)
    network(frames)
    widen(fast := folded(network))
    assert not any(isinstance(module, nn.BatchNorm2d) for module in fast.modules())
    torch.testing.assert_close(fast(frames)[0], network.eval()(frames)[0], atol=1e-4, rtol=1e-4)


def test_the_loss_by_hand():
    terms = DiceFocal(0.75, 2, "pixels")([torch.tensor([[[[0.0, math.log(1 / 3)]]]])], torch.tensor([[[[1.0, 0.0]]]]))
    assert terms["dice"].item() == pytest.approx(1 - 1 / 1.75, abs=1e-5)
    assert terms["focal"].item() == pytest.approx((0.75 * 0.25 * math.log(2) - 0.25 / 16 * math.log(0.75)) / 2)


def test_extreme_logits_give_a_finite_loss_and_gradient():
    logits = torch.tensor([[[[100.0, -100, 100, -100]]]], requires_grad=True)
    sum(DiceFocal(gamma=0.5)([logits], torch.tensor([[[[1.0, 1, 0, 0]]]])).values()).backward()
    assert logits.grad.isfinite().all()


@given(st.integers(1, 9000), st.sampled_from([256, 512, 1024]))
def test_tiles_cover_an_axis_once(length, tile):
    axis = np.arange(length)
    parts = spans(length, tile)
    assert np.array_equal(np.concatenate([axis[span.read][span.inner] for span in parts]), axis)
    assert all(np.array_equal(axis[span.read][span.inner], axis[span.keep]) for span in parts)
    assert all(len(axis[span.read]) <= tile and span.read.start % 32 == 0 for span in parts)


class Echo(nn.Module):
    def forward(self, frames):
        return [frames]


@pytest.mark.parametrize("settings", [{}, {"tile": 256}, {"tile": 256, "flips": True}])
def test_padding_tiles_and_flips_map_back_to_the_frame(settings):
    images = [np.random.default_rng(0).integers(0, 255, shape, np.uint8) for shape in [(253, 634), (17, 31), (17, 31)]]
    segmenter = Segmenter(Echo(), Card(task="infrared", network="echo", arguments={}, inference=settings))
    for image, result in zip(images, segmenter.predict(images), strict=True):
        np.testing.assert_allclose(result.probabilities, 1 / (1 + np.exp(-normalise(image))), atol=1e-6)


def test_a_faint_16_bit_target_is_found_where_it_is():
    image = np.full((40, 60), 7000, np.uint16)
    image[10:12, 30:33] = 7040
    (target,) = Segmenter(Echo(), Card(task="infrared", network="echo", arguments={}, inference={}))(image).targets
    assert (target.x, target.y, target.area, target.box) == (31, 10.5, 6, (30, 10, 33, 12))


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 3))
def test_channel_weights_come_from_the_nearest_whole_window(rows, columns, reach):
    torch.manual_seed(0)
    local, maps = MCSAM(3, 2, reach), torch.randn(1, 3, 2 * rows, 2 * columns)
    whole = MCSAM(3)
    whole.load_state_dict(local.state_dict())
    weights, side = local.channel_weights(maps).expand_as(maps), 2 * reach + 1
    for y, x in ((0, 0), (rows // 2, columns // 3), (rows - 1, columns - 1)):
        top, left = max(min(y - reach, rows - side), 0), max(min(x - reach, columns - side), 0)
        window = maps[..., 2 * top : 2 * (top + side), 2 * left : 2 * (left + side)]
        torch.testing.assert_close(weights[..., 2 * y, 2 * x], whole.channel_weights(window)[..., 0, 0])


def test_the_knee_compresses_only_what_is_far_from_the_mean():
    network, seen = MFEUNet([4] * 6, knee=3).eval(), []
    network.encoder[0].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    network(torch.tensor([[[[0.1, -90.0]]]]))
    assert seen[0].flatten().tolist() == pytest.approx([0.1, -3 * math.asinh(30)], abs=1e-4)
