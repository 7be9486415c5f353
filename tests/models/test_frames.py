"""What a real camera does to a frame must not change what is found in it."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from faintsight.core.errors import UserError, log
from faintsight.models import create_model, load
from faintsight.models.infrared.calibration import quiet_threshold
from faintsight.models.infrared.frames import mended
from faintsight.models.infrared.loss import peak_loss

ROWS, COLUMNS = np.mgrid[:96, :128]


class Contrast(nn.Module):
    """Marks what is more than three deviations above the mean."""

    def __init__(self):
        super().__init__()
        self.cut = nn.Parameter(torch.tensor(3.0))

    def forward(self, frames):
        return frames - self.cut


def model(**inference):
    return create_model(Contrast, inference=inference).for_inference("cpu")


def scene(seed=0, spots=((40, 70, 1.5),)):
    """Noise on a slope, with blurred spots given as row, column and width, as 8-bit levels."""
    levels = 60 + COLUMNS / 8 + np.random.default_rng(seed).uniform(-2, 2, ROWS.shape)
    for row, column, width in spots:
        levels += 120 * np.exp(-((ROWS - row) ** 2 + (COLUMNS - column) ** 2) / (2 * width**2))
    return levels.round().astype(np.uint8)


def raw(seed=0):
    return scene(seed).astype(np.uint16) + 7000


def with_values(frame, where, value):
    frame = frame.copy()
    frame[where] = value
    return frame


def centres(found):
    return [(round(target.y), round(target.x)) for target in found.targets]


FAULTY = {
    "hot pixel": with_values(raw(), np.s_[10, 10], 65535),
    "hot corner": with_values(raw(), np.s_[0, 0], 16383),
    "hot cluster": with_values(raw(), np.s_[10:12, 10:12], 65535),
    "8-bit hot pixel": with_values(scene(), np.s_[10, 10], 255),
    "dead cluster": with_values(raw(), np.s_[10:13, 10:12], 0),
    "zero row": with_values(raw(), np.s_[20], 0),
    "zero last row": with_values(raw(), np.s_[-1], 0),
    "two hot columns": with_values(raw(), np.s_[:, 30:32], 65535),
    "8-bit white row": with_values(scene(), np.s_[20], 255),
    "black bars": with_values(scene(), np.s_[:, np.r_[:20, 110:128]], 0),
    "vignette": with_values(raw(), (ROWS - 48) ** 2 + (COLUMNS - 64) ** 2 > 55**2, 0),
    "no data": with_values(raw().astype(np.float32) / 100, np.s_[:30, :30], -9999),
    "lowest float": with_values(raw().astype(np.float32), np.s_[:30, :30], np.finfo(np.float32).min),
    "NaN": with_values(raw().astype(np.float32), np.s_[60:, :50], np.nan),
    "jet": cv2.applyColorMap(scene(), cv2.COLORMAP_JET)[..., ::-1],
    "turbo": cv2.applyColorMap(scene(), cv2.COLORMAP_TURBO)[..., ::-1],
}


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_neither_hides_the_target_nor_becomes_one(name):
    found, clean = model()(FAULTY[name]), model()(scene())
    assert centres(found) == [(40, 70)]
    assert found.targets[0].area == pytest.approx(clean.targets[0].area, rel=0.4)


@given(st.integers(0, 99), st.tuples(*[st.integers(0, 40)] * 4), st.sampled_from([0, 65535]))
def test_an_added_border_changes_no_probability(seed, widths, value):
    top, bottom, left, right = widths
    framed = np.pad(raw(seed), ((top, bottom), (left, right)), constant_values=value)
    expected = np.pad(model()(raw(seed)).probabilities, ((top, bottom), (left, right)))
    np.testing.assert_array_equal(model()(framed).probabilities, expected)


@given(st.integers(0, 99), st.floats(0.7, 4))
def test_a_clean_frame_is_not_mended(seed, width):
    frame = scene(seed, [(40, 70, width)])
    np.testing.assert_array_equal(mended(frame)[0], frame)


def test_a_one_pixel_target_with_a_trace_of_blur_is_kept():
    frame = scene(spots=[(40, 70, 0.48)])
    assert frame[40, 70] - frame[40, 71] > 100
    np.testing.assert_array_equal(mended(frame)[0], frame)


def test_a_bright_target_on_a_flat_sky_counts_in_the_statistics():
    frame = scene(spots=[(40, 70, 1)]) - (COLUMNS / 8).astype(np.uint8)
    np.testing.assert_allclose(model()(frame).probabilities, model(robust=False)(frame).probabilities, atol=1e-5)


def test_objects_on_a_flat_background_are_no_picture_in_a_border():
    frame = with_values(np.zeros((96, 128), np.uint8), np.s_[10:13, 10:13], 200)
    assert centres(model()(with_values(frame, np.s_[80:83, 100:103], 200))) == [(11, 11), (81, 101)]


def test_without_robust_a_frame_is_standardised_as_a_whole():
    frame = FAULTY["hot pixel"]
    logits = torch.from_numpy((frame - frame.mean()) / frame.std() - 3)
    np.testing.assert_allclose(model(robust=False)(frame).probabilities, logits.sigmoid(), atol=1e-6)


@pytest.mark.parametrize("polarity", ["dark", "both"])
def test_a_negative_gives_the_same_mask(polarity):
    np.testing.assert_array_equal(model(polarity=polarity)(255 - scene()).mask, model()(scene()).mask)


def test_both_polarities_find_two_spots_and_not_the_rim_of_one():
    frame = scene(spots=[(30, 30, 1)]).astype(np.float32) - scene(spots=[(70, 90, 1)]) + 128
    frame[34:36, 29:32] -= 60
    assert centres(model(polarity="dark")(frame)) == [(34, 30), (70, 90)]
    assert centres(model(polarity="both")(frame)) == [(30, 30), (70, 90)]


def test_the_shipped_model_mends_frames_without_a_setting():
    shipped = load()
    assert [centres(shipped(FAULTY[name])) for name in ("hot pixel", "zero row", "no data")] == [[(40, 70)]] * 3


def test_a_black_hot_frame_is_named_once_and_an_empty_one_is_not(monkeypatch):
    notes, bright = [], model()
    monkeypatch.setattr(log, "warning", notes.append)
    assert (bright(scene(spots=())).targets, notes) == ([], [])
    assert [bright(255 - scene(seed)).targets for seed in (0, 1)] == [[], []]
    assert len(notes) == 1
    assert "inference.polarity=dark" in notes[0]


@pytest.mark.parametrize(("limits", "row"), [({"min_area": 30}, 70), ({"max_area": 29}, 20)])
def test_targets_outside_the_limits_on_area_are_dropped(limits, row):
    found = model(**limits)(scene(spots=[(20, 30, 1), (70, 90, 3)]))
    assert [own for own, _ in centres(found)] == [row]
    assert found.mask.sum() == found.targets[0].area


@pytest.mark.parametrize("wanted", [0, 0.5, 2])
def test_a_calibrated_threshold_is_the_lowest_that_gives_the_rate(wanted):
    frames = [np.random.default_rng(seed).normal(size=(64, 64)).astype(np.float32) for seed in range(20)]
    threshold = quiet_threshold(model(), frames, wanted)
    rates = [
        np.mean([len(model(threshold=cut)(own).targets) for own in frames]) for cut in (threshold, threshold - 0.04)
    ]
    assert rates[0] <= wanted < rates[1]


def test_a_rate_that_no_threshold_gives_is_refused():
    with pytest.raises(UserError, match="leaves 1 targets a frame"):
        quiet_threshold(model(), [with_values(np.zeros((256, 256), np.uint8), np.s_[9:12, 9:12], 255)], 0.5)


def test_the_peak_loss_counts_a_blob_once_whatever_its_size():
    logits, masks = torch.full((2, 1, 64, 64), -30.0), torch.zeros(2, 1, 64, 64)
    logits[0, 0, 1, 1] = logits[0, 0, 41:47, 41:47] = 0  # two false blobs
    masks[1, 0, 9:14, 9:14], logits[1, 0, 9, 9] = 1, 0  # a target, doubted at its best pixel
    logits[1, 0, 15, 15] = 5  # its rim is left to the other terms
    assert peak_loss(logits, masks).item() == pytest.approx(3 * np.log(2) / 2)
