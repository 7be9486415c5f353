"""What each run records for comparisons."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torchvision.ops import DeformConv2d

from faintsight.core.batches import Boxes, Detections
from faintsight.models import create_model, registry
from faintsight.reporting import examples
from faintsight.reporting.cost import measure_cost

RECORD = SimpleNamespace(digest="d", name="n")
FRAME = np.random.default_rng(0).random((32, 64), np.float32)


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(1, 18, 3, padding=1, bias=False), nn.BatchNorm2d(18))
        self.last = DeformConv2d(18, 1, 3, padding=1)

    def forward(self, frames):
        maps = self.first(frames)
        return self.last(maps, maps)


@pytest.fixture
def predictor(monkeypatch):
    monkeypatch.setitem(registry._registered, "small", Small)
    return registry.build(create_model("tophat", side=5).card.model_copy(update={"network": "small", "arguments": {}}))


def test_cost_is_that_of_the_network_before_folding_and_draws_no_random_number(predictor):
    state = torch.get_rng_state()
    cost = measure_cost(predictor.for_inference("cpu"), FRAME)
    assert (cost["parameters"], cost["multiply_adds"]) == (162 + 36 + 163, 2 * 162 * 32 * 64)
    assert (cost["input"], cost["frames_per_second"] > 0, "1 thread" in cost["device"]) == ([64, 32], True, True)
    assert torch.equal(state, torch.get_rng_state())


def test_a_failed_measurement_does_not_cost_the_run(predictor):
    predictor.network.forward = lambda frames: 1 / 0
    assert measure_cost(predictor, FRAME) == {"network": "small"}


@given(st.permutations(range(16)))
def test_examples_do_not_depend_on_the_order_of_the_split(order):
    records = [SimpleNamespace(digest=f"{number:02}", targets=number // 4) for number in order]
    assert [own.digest for own in examples.choose(records, lambda own: own.targets)] == ["05", "08", "11", "14"]


def test_targets_are_found_false_or_missed_by_the_rule_of_pd():
    truth, predicted = np.zeros((2, 32, 64), bool)
    truth[4:7, 4:7] = truth[20, 60] = predicted[5:7, 5:7] = predicted[10, 30] = True
    example = examples.mask_example(RECORD, FRAME, truth, predicted)
    boxes = [example[kind] for kind in ("found", "false", "missed")]
    assert boxes == [[[5, 5, 7, 7]], [[30, 10, 31, 11]], [[60, 20, 61, 21]]]
    assert example["window"] == (40, 8, 64, 32)  # around the smallest target, and inside the frame


def test_a_box_of_the_wrong_class_is_false_and_its_object_missed():
    boxes = np.array([[0.0, 0, 10, 10], [20, 20, 40, 30]])
    truth = Boxes(boxes, np.array([0, 1]), np.zeros(2, bool), np.ones(2))
    found = Detections(boxes[[0, 1, 1]], np.array([0.9, 0.8, 0.1]), np.array([0, 0, 1]))
    example = examples.box_example(RECORD, np.zeros((32, 64, 3), np.uint8), truth, found)
    assert [example[kind] for kind in ("found", "false", "missed")] == [[boxes[n].tolist()] for n in (0, 1, 1)]
