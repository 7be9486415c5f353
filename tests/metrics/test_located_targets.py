import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faintsight.core.batches import Boxes
from faintsight.metrics.infrared import InfraredMetrics
from faintsight.metrics.per_image import scalars

BOX, POINT = (10, 20, 24, 32), (50, 40, 51, 41)


def truth(*boxes, ignored=()):
    array = np.array([*boxes, *ignored], float).reshape(-1, 4)
    return Boxes(array, np.zeros(len(array), int), np.arange(len(array)) >= len(boxes), np.ones(len(array)))


def spots(*places, score=0.9):
    scores = np.zeros((64, 80), np.float32)
    for x, y in places:
        scores[y, x] = score
    return scores


def scored(*pairs, **settings):
    metric = InfraredMetrics(**settings)
    metric.update(range(len(pairs)), *zip(*pairs, strict=True))
    return scalars(results := metric.compute(), "test"), results


@pytest.mark.parametrize(
    ("box", "inside", "outside"),
    [(BOX, (8, 18), (7, 18)), (BOX, (25, 33), (25, 34)), (POINT, (53, 40), (53, 41)), (POINT, (48, 38), (46, 40))],
)
def test_a_box_reaches_two_pixels_further_and_a_point_three(box, inside, outside):
    assert scored((spots(inside), truth(box)))[0] == {"test/pd": 1, "test/false_per_frame": 0, "test/target_f1": 1}
    assert scored((spots(outside), truth(box)))[0] == {"test/pd": 0, "test/false_per_frame": 1, "test/target_f1": 0}


def test_blobs_in_one_box_are_one_find_and_those_in_an_ignored_box_count_for_nothing():
    first = spots((12, 22), (20, 30), (70, 5), (3, 60)), truth(BOX, POINT, ignored=[(66, 2, 74, 9)])
    scores, results = scored(first, (spots((5, 5), (9, 9)), truth()))
    assert scores == pytest.approx({"test/pd": 1 / 2, "test/false_per_frame": 3 / 2, "test/target_f1": 2 / 6})
    assert results["image_errors"].tolist() == [2, 2]
    assert not [key for key in results if "iou" in key]


def test_beside_boxes_the_scores_of_pixels_are_those_of_the_masks_alone():
    masked = spots((5, 5), (6, 5)), spots((5, 5)) > 0
    alone, mixed = scored(masked)[0], scored(masked, (spots((70, 5)), truth(BOX)))[0]
    assert "test/target_f1" not in alone
    assert mixed == alone | {"test/pd": 0.5, "test/false_per_frame": 0.5, "test/target_f1": 0.5}


def test_without_masks_the_best_threshold_is_that_of_target_f1():
    scores = spots((15, 25), score=0.6) + spots((70, 5), score=0.3)
    assert scored((scores, truth(BOX)), threshold=None, curves=[0.25, 0.5, 0.75])[1]["threshold"] == [0.5]


@given(st.sets(st.tuples(st.integers(0, 39), st.integers(0, 31)), max_size=60))
def test_counts_agree_with_a_plain_loop(cells):
    places = [(2 * x, 2 * y) for x, y in cells]  # No two touch.
    in_box = [8 <= x <= 25 and 18 <= y <= 33 for x, y in places]
    at_point = [(x - 50) ** 2 + (y - 40) ** 2 <= 9 for x, y in places]
    scores = scored((spots(*places), truth(BOX, POINT)))[0]
    assert scores["test/pd"] == (any(in_box) + any(at_point)) / 2
    assert scores["test/false_per_frame"] == len(places) - sum(in_box) - sum(at_point)
