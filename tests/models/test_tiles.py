import cv2
import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from faintsight.models import create_model
from faintsight.models.fog.network import DetectionNetwork
from faintsight.models.fog.tiles import OVERLAP, tiles


class Squares(DetectionNetwork):
    """Finds the white areas that are at least three pixels wide in its input."""

    def __init__(self, classes):
        super().__init__()

    def forward(self, images):
        boxes, scores = torch.zeros(len(images), 9, 4), torch.zeros(len(images), 9, 1)
        for row, image in enumerate(images):
            stats = cv2.connectedComponentsWithStats((image[0] > 150).byte().numpy())[2][1:].tolist()
            for number, (x, y, width, height, _) in enumerate(own for own in stats if min(own[2:4]) >= 3):
                boxes[row, number], scores[row, number] = torch.tensor([x, y, x + width, y + height]), 0.9
        return boxes, scores

    def learn(self, images, targets):
        raise NotImplementedError


@given(st.integers(1, 9000), st.integers(1, 9000), st.integers(64, 2000), st.floats(0, 1), st.floats(0, 1))
def test_a_small_object_lies_whole_in_a_tile_and_tiles_stay_few(width, height, side, across, down):
    plan = tiles(width, height, side)
    assert plan[-1].box == (0, 0, width, height)
    assert len(plan) < 320
    assert (len(plan) == 1) == (max(width, height) <= 2 * side)
    size = min(int(OVERLAP * side) - 1, width, height)
    x, y = across * (width - size), down * (height - size)
    finest = [tile.box for tile in plan if tile.side == plan[0].side]
    assert any(left <= x <= right - size and top <= y <= bottom - size for left, top, right, bottom in finest)


def test_small_and_large_objects_of_a_large_image_are_each_found_once():
    image, boxes = (
        np.zeros((720, 1280, 3), np.uint8),
        [[120, 300, 132, 312], [600, 100, 1000, 600], [1268, 0, 1280, 12]],
    )
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = 255
    tiled, whole = (create_model(Squares, ["square"], inference={"size": 64} | own) for own in ({}, {"tile": False}))
    assert len(whole(image).boxes) == 1
    small, large, again = tiled.predict([image[290:330, 100:150], image, image[290:330, 100:150]])
    assert (np.abs(np.array(sorted(large.boxes.tolist())) - boxes).max(1) <= [2, 20, 2]).all()
    assert small.boxes.tolist() == again.boxes.tolist() == whole(image[290:330, 100:150]).boxes.tolist()
