"""The rivals' losses, on cases worked by hand."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from faintsight.core.errors import UserError
from faintsight.models.infrared.rivals.iou_losses import SLS, SoftIoU
from faintsight.models.infrared.rivals.mdvsfa import source_loss
from faintsight.models.infrared.rivals.pixel_losses import (
    CrossEntropy,
    MaskAndAttention,
    MaskAndCentres,
    MissesAndFalseAlarms,
)

HALF = torch.zeros(1, 1, 2, 2)  # logits of probability 1/2
QUARTER = torch.full((1, 1, 2, 2), -math.log(3))
MASK = torch.tensor([[[[0.0, 1], [0, 0]]]])


def values(loss, outputs, masks=MASK):
    return pytest.approx({name: term.item() for name, term in loss(outputs, masks).items()}, abs=1e-5)


def test_soft_iou_averages_its_outputs():
    # Overlap and union are 1/2 and 5/2, then 1/4 and 7/4. Each gets 1 added.
    assert values(SoftIoU(smoothing=1), [HALF, QUARTER[..., :1, :1]]) == {"soft_iou": 1 - (3 / 7 + 5 / 11) / 2}


def test_sls():
    # Areas 2 and 1 give d = 1/4 and w = 5/9. The centres are (1/8, 1/8) and (1/8, 0), an eighth of a turn apart.
    assert values(SLS(), [HALF]) == {"soft_iou": 1 - 5 / 9 * 1 / 5, "location": 1 - 0.5**0.5 + 1 / 4}


def test_sls_max_pools_the_mask_for_a_small_output():
    # On one pixel, areas 1/2 and 1 give d = 1/16 and w = 9/17, and both centres are at the origin.
    expected = {"soft_iou": 1 - (1 / 9 + 9 / 34) / 2, "location": (1.25 - 0.5**0.5) / 2}
    assert values(SLS(), [HALF, HALF[..., :1, :1]]) == expected


def test_sls_warms_up_on_the_first_output_and_counts_false_alarms_on_empty_crops():
    loss = SLS(warmup=0.5)
    loss.progress = 0.4
    assert values(loss, [HALF, QUARTER]) == {"soft_iou": 1 - 0.5 / 2.5, "location": 0}
    both = torch.cat([HALF, QUARTER]), torch.cat([MASK, 0 * MASK])
    assert values(loss, [both[0]], both[1]) == {"soft_iou": 1 - 0.5 / 3.5, "location": 0}


def test_cross_entropy_sums_its_outputs():
    side = (math.log(4) + 3 * math.log(4 / 3)) / 4
    assert values(CrossEntropy(), [HALF, QUARTER, QUARTER]) == {"cross_entropy": math.log(2), "side": 2 * side}


def test_istdus_loss():
    centres = sum((0.25 - math.exp(-squared / 2)) ** 2 for squared in (0, 1, 1, 2)) / 4
    expected = {"mask": 1 / 4, "centres": centres, "soft_iou": 2 * 4 / 5}
    assert values(MaskAndCentres(sigma=1, iou_weight=2), [HALF, QUARTER]) == expected


def test_lpnets_loss():
    spread = [math.exp(-squared / 2) for squared in (0, 1, 1, 2)]
    attention = sum((0.25 - own / sum(spread)) ** 2 for own in spread)
    assert values(MaskAndAttention(sigma=1), [HALF, QUARTER]) == {"cross_entropy": math.log(2), "attention": attention}


def test_mdvsfas_losses():
    expected = {"miss": (100 + 3) / 4 / 4, "false_alarm": (9 + 10 * 3) / 16 / 4}
    assert values(MissesAndFalseAlarms(weight=1), [HALF, HALF, QUARTER]) == expected
    right = (math.log(1 + math.exp(-1)) + 2 * math.log(2)) / 3
    assert source_loss(torch.eye(3)[:, None], torch.eye(3)).item() == pytest.approx(3 * right)
    with pytest.raises(UserError, match="two generators"):
        MissesAndFalseAlarms()([HALF], MASK)


@given(
    st.sampled_from([SoftIoU(), SLS(), CrossEntropy(), MaskAndCentres(), MaskAndAttention(), MissesAndFalseAlarms()]),
    st.sampled_from([-1e4, -100.0, -20.0, 0.0, 20.0, 1e4]),
    st.lists(st.integers(0, 16), min_size=1, max_size=3),
)
def test_losses_and_gradients_are_finite_on_empty_and_full_crops(loss, logit, sides):
    masks = torch.zeros(len(sides), 1, 16, 16)
    for mask, side in zip(masks, sides, strict=True):
        mask[:, :side, :side] = 1
    outputs = [torch.full((len(sides), 1, size, size), logit, requires_grad=True) for size in (16, 8, 8)]
    total = sum(loss(outputs, masks).values())
    total.backward()
    assert 0 <= total < math.inf
    assert all(own.grad.isfinite().all() for own in outputs if own.grad is not None)
