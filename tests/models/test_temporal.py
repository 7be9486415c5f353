"""What earlier frames add to an infrared model, and the tracker."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faintsight.core.batches import Detections
from faintsight.core.errors import UserError
from faintsight.models import track
from faintsight.models.infrared.background import Background
from faintsight.models.tracking import PATIENCE, Tracker
from tests.scenes import HEIGHT, WIDTH, ground, spot_model, view

STRONG, FAINT = 60, 30
GROUND, SKY = ground(), np.full((HEIGHT, 3 * WIDTH), 100.0)


def pan(spots, count=30, scene=GROUND, speed=1):
    """Frames of a camera that moves to the right. `spots` gives those of each frame, at their places in it."""
    return [view(scene, speed * number, spots(number), number) for number in range(count)]


def rows(frames, **inference):
    """For each frame, the ids of its tracks by their rows, rounded to tens."""
    return [{round(seen.y, -1): seen.id for seen in own.tracks} for own in track(frames, spot_model(**inference))]


def test_the_scene_and_the_sensors_dust_are_dropped_and_a_faint_target_is_confirmed():
    frames = pan(lambda n: [(90 - n, 20, STRONG), (60, 50, STRONG), (20 + n, 80, FAINT)])
    assert {round(target.y, -1) for frame in frames for target in spot_model()(frame).targets} == {20, 50}
    found = rows(frames)
    assert found[0] == {20: 1, 50: 2}
    assert found[15:] == [{80: 3}] * 15


def test_a_target_that_has_moved_is_kept_while_it_hovers_among_clutter():
    assert rows(pan(lambda n: [(20 + 2 * min(n, 15), 50, STRONG)], 60, speed=0)) == [{50: 1}] * 60


def test_the_track_of_a_target_that_vanishes_does_not_go_on_with_faint_clutter():
    found = rows(pan(lambda n: [(66, 55, FAINT)] + [(20 + 2 * n, 50, STRONG)] * (n < 22), 35, speed=0))
    assert (found[21], found[22:]) == ({50: 1}, [{}] * 13)


@pytest.mark.parametrize("scene", [SKY, np.vstack([SKY[:70], GROUND[70:]])], ids=["featureless", "horizon"])
def test_a_target_that_hovers_in_the_sky_from_the_start_is_kept(scene):
    assert rows(pan(lambda n: [(60, 30, STRONG)], 40, scene, speed=0)) == [{30: 1}] * 40


def test_the_first_frames_and_those_after_a_cut_are_as_single_frames():
    frames = pan(lambda n: [(90 - n, 20, STRONG)], 20) + pan(lambda n: [(40 - n, 70, STRONG)], 10, ground(1))
    model = spot_model()
    found = [own.found for own in track(frames, model)]
    assert not found[19].targets
    for number in (*range(10), *range(20, 30)):
        assert found[number].targets == model(frames[number]).targets != []
        np.testing.assert_array_equal(found[number].mask, model(frames[number]).mask)


def test_a_confirmed_track_does_not_vouch_for_what_lies_in_its_place_after_a_cut():
    frames = pan(lambda n: [(20 + 2 * n, 50, STRONG)], 18, speed=0) + pan(lambda n: [(56, 50, FAINT)], 5, ground(1), 0)
    assert rows(frames)[17:] == [{50: 1}] + [{}] * 5


def test_a_track_that_fades_to_almost_nothing_ends():
    frames = pan(lambda n: [(20 + 2 * n, 30, STRONG if n < 15 else FAINT)], 30, speed=0)
    found = rows(frames, threshold=0.9, faint_odds=0.01)
    assert (found[15:25], found[25:]) == ([{30: 1}] * 10, [{}] * 5)


def test_the_threshold_the_area_limits_and_the_switch_hold():
    frames = pan(lambda n: [(20 + n, 80, FAINT), (20 + n, 30, STRONG)], 20)
    assert rows(frames)[-1] == {30: 1, 80: 2}
    assert rows(frames, faint_odds=1)[-1] == {30: 1}
    assert rows(frames, threshold=0.999)[-1] == rows(frames, min_area=30)[-1] == {}
    last = list(track(frames, spot_model(temporal=False)))[-1]
    assert (last.tracks, last.found.targets) == ([], spot_model()(frames[-1]).targets)


def test_dark_targets_are_followed_as_bright_ones():
    frames = pan(lambda n: [(90 - n, 20, STRONG), (20 + n, 80, FAINT)], 20)
    for polarity in ("dark", "both"):
        assert rows([255 - frame for frame in frames], polarity=polarity)[-1] == {80: 2}


def test_a_result_comes_before_the_next_frame_is_taken_and_a_bad_frame_is_named():
    frames = iter([view(GROUND, 0, [(40, 30, STRONG)]), np.zeros(5)])
    results = track(frames, spot_model())
    (seen,) = next(results).tracks
    assert (seen.x, seen.y) == pytest.approx((40, 30), abs=0.5)
    with pytest.raises(UserError, match="Frame 1 has the shape"):
        next(results)


@pytest.mark.parametrize("zoom", [1, 4])
def test_the_cameras_motion_is_measured_in_the_frames_own_pixels(zoom):
    background = Background()
    for number, frame in enumerate(pan(lambda n: [], 8, speed=3)):
        frame = frame.repeat(zoom, 0).repeat(zoom, 1).astype(np.float32)
        step = background.update(frame, frame)
        if number:
            moved = step @ [60 * zoom, 50 * zoom, 1]
            np.testing.assert_allclose(moved[:2] / moved[2], [57 * zoom, 50 * zoom], atol=0.3 * zoom)


def ids(tracker, frame, places, labels=None):
    places = np.array(places, float).reshape(-1, 2)
    labels = np.zeros(len(places), int) if labels is None else np.array(labels)
    found = Detections(np.hstack([places - 1, places + 2]), np.ones(len(places)), labels)
    return [tracker.identify(own) for own in tracker.update(frame, found, places)]


def test_tracks_cross_and_outlast_dropped_and_missed_frames_but_keep_to_a_class():
    tracker = Tracker()
    for frame in (0, 1, 2, 3, 4, 5, 6, 7, 12):
        assert ids(tracker, frame, [(10 * frame, 50), (110 - 10 * frame, 52)]) == [1, 2]
    for frame in range(13, 12 + PATIENCE):
        ids(tracker, frame, [])
    assert ids(tracker, 22, [(220, 50)]) == [1]
    assert ids(tracker, 23, [(230, 50), (-120, 52)], [1, 0]) == [3, 4]


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(1, 70), st.integers(1, 70), st.integers(0, 3)), min_size=1, max_size=4))
def test_any_frames_give_targets_that_match_their_mask_and_have_a_track_each(shapes):
    frames = [np.random.default_rng(seed).pareto(1, size) * seed for *size, seed in shapes for _ in range(3)]
    for own in track(frames, spot_model()):
        assert own.found.mask.sum() == sum(target.area for target in own.found.targets)
        assert len({seen.id for seen in own.tracks}) == len(own.found.targets)
        assert [(seen.x, seen.y) for seen in own.tracks] == [target[:2] for target in own.found.targets]
