import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from faintsight.core.batches import BoxTargets
from faintsight.models.fog.geometry import iou
from faintsight.models.fog.standard import FCOS, FasterRCNN, RetinaNet
from faintsight.models.infrared.classical.contrast import MPCM, TopHat
from faintsight.models.infrared.classical.fkrw import FKRW, walk, without_hot_pixels
from faintsight.models.infrared.classical.ipi import IPI, shrink_singular_values, sparse_part

FILTERS = [TopHat(11), MPCM([3, 5]), IPI(8, 3, 1.0, 14), FKRW(4.0, 200.0)]


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@given(st.integers(0, 99), st.sampled_from([1, 3, 11]))
def test_the_top_hat_equals_scipys(seed, side):
    frame = noise(20, 31, seed=seed)
    expected = ndimage.white_tophat(frame.numpy(), side, mode="nearest")
    np.testing.assert_allclose(TopHat(side).saliency(frame[None, None])[0, 0], expected, atol=1e-6)


def test_mpcm_squares_a_spots_contrast_and_ignores_an_edge():
    frame = torch.zeros(1, 1, 30, 60)
    frame[..., 9:12, 9:12], frame[..., 40:] = 3, 7
    saliency = MPCM([3]).saliency(frame)[0, 0]
    assert (saliency[10, 10].item(), saliency[:, 30:].max().item()) == pytest.approx((9, 0), abs=1e-5)


def test_shrinking_singular_values_equals_the_svds_result():
    matrices = noise(2, 30, 12)
    left, values, right = torch.linalg.svd(matrices, full_matrices=False)
    expected = left @ (values - 4).clamp(min=0).diag_embed() @ right
    torch.testing.assert_close(shrink_singular_values(matrices, torch.full((2, 1, 1), 4.0)), expected)


def test_robust_pca_recovers_what_was_added_to_a_low_rank_matrix():
    spikes = 5.0 * (noise(1, 60, 90, seed=1) > 2.3)
    matrix = noise(1, 60, 2, seed=2) @ noise(1, 2, 90, seed=3) + spikes
    torch.testing.assert_close(sparse_part(matrix, 90**-0.5, 20), spikes, atol=0.02, rtol=0)


def test_the_walker_averages_its_neighbours_and_stops_at_an_edge():
    patches = torch.zeros(2, 11, 11)
    patches[1, 4:7, 4:7] = 1
    flat, spot = walk(patches, 200)
    assert flat[3, 4].item() == pytest.approx((flat[2, 4] + flat[4, 4] + flat[3, 3] + flat[3, 5]).item() / 4)
    torch.testing.assert_close(spot, patches[1], atol=1e-3, rtol=0)


def test_one_hot_pixel_goes_and_two_stay():
    frame = torch.zeros(1, 1, 9, 9)
    frame[..., 2, 2] = frame[..., 6, 5:7] = 1
    assert without_hot_pixels(frame)[0, 0].nonzero().tolist() == [[6, 5], [6, 6]]


@pytest.mark.parametrize("method", FILTERS, ids=lambda method: type(method).__name__)
def test_a_filter_finds_each_frames_spot_in_a_batch(method):
    frames = 0.02 * noise(3, 1, 64, 96) + torch.linspace(0, 1, 96)
    frames[0, 0, 20:23, 30:33] += 2
    frames[1, 0, 40:43, 70:73] += 2
    frames[2] = 0
    found = method(frames)[0].sigmoid()
    centres = [(found[index, 0] > 0.5).nonzero().float().mean(0).tolist() for index in (0, 1)]
    np.testing.assert_allclose(centres, [[21, 31], [41, 71]], atol=1)
    assert found[2].max() == 0
    torch.testing.assert_close(found[1:2], method(frames[1:2])[0].sigmoid(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", [RetinaNet, FCOS, FasterRCNN])
def test_a_torchvision_detector_learns_one_box(kind):
    torch.manual_seed(0)
    network, images = kind(2, "test_resnet", 32, 2 if kind is not FCOS else 1), torch.zeros(1, 3, 64, 96)
    images[..., 16:34, 40:60] = 255
    boxes = torch.tensor([[[40.0, 16, 60, 34], [0, 0, 9, 9], [0, 0, 0, 0]]])
    targets = BoxTargets(boxes, torch.tensor([[1, 0, -1]]), torch.tensor([[False, True, False]]))
    if kind is FasterRCNN:
        network.detector.roi_heads.fg_bg_sampler.batch_size_per_image = 32
    optimiser = torch.optim.Adam(network.parameters(), 1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 70)  # At a fixed rate the box keeps jittering.
    for step in range(70):
        for layer in network.modules():
            layer.training &= step < 40 or not isinstance(layer, torch.nn.BatchNorm2d)
        optimiser.zero_grad()
        sum(network.learn(images, targets)[0].values()).backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad(), torch.autocast("cpu"):
        found, scores = (output[0] for output in network.eval()(images))
    best = scores.amax(1).argmax()
    assert (scores[best].argmax(), found.dtype) == (1, torch.float32)
    assert iou(found[best], boxes[0, 0]) > 0.6
