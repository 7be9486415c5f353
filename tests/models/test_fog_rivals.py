import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import deform_conv2d, roi_align

from faintsight.core.batches import BoxTargets
from faintsight.models import create_model, load
from faintsight.models.exported import export
from faintsight.models.fog import geometry
from faintsight.models.fog.rivals import assignment, cpm, cst_da, gfl, libra, paa, proposals, sabl, two_stage, vfnet
from faintsight.models.registry import network_class

LN2 = math.log(2)
REGIONS = {"anchor": 4, "proposals": 32, "regions": 16}
DENSE = {"gfl": {"anchor": 8}, "vfnet": {"anchor": 8}, "paa": {"anchor": 2}, "sabl": {"anchor": 2}}
RIVALS = DENSE | {"libra_rcnn": REGIONS, "cpm_rcnn": REGIONS | {"grid_convs": 1}, "cst_da": REGIONS}


def tiny(name, seed=0):
    torch.manual_seed(seed)
    return network_class(name)(2, "test_resnet", 16, **RIVALS[name])


def targets(*boxes, label=1, ignored=False):
    """Of one image."""
    shape = (1, len(boxes))
    return BoxTargets(torch.tensor([boxes]).float(), torch.full(shape, label), torch.full(shape, ignored))


def close(tensor, expected, tolerance=1e-4):
    torch.testing.assert_close(tensor, torch.tensor(expected).to(tensor), atol=tolerance, rtol=0)


@pytest.mark.parametrize(("name", "millions"), [("gfl", 32.26), ("vfnet", 32.89), ("libra_rcnn", 41.62)])
def test_parameter_counts_are_the_published_ones(name, millions):
    with torch.device("meta"):
        network = network_class(name)(80, "resnet50", 256, 8)
    assert sum(tensor.numel() for tensor in network.parameters()) / 1e6 == pytest.approx(millions, rel=0.02)


def learn_one_box(name, seed=0, steps=50):
    """The IoU and the class of the best box."""
    network, images, wanted = tiny(name, seed), torch.zeros(1, 3, 64, 64), targets([20, 16, 44, 36])
    images[..., 16:36, 20:44] = 255
    optimiser = torch.optim.Adam(network.parameters(), 4e-3, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / 5, 1, 2 - 2 * step / steps))
    for _ in range(steps):
        optimiser.zero_grad()
        sum(network.learn(images, wanted)[0].values()).backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        boxes, scores = (output[0] for output in network(images))
    best = scores.amax(1).argmax()
    return geometry.iou(boxes[best], wanted.boxes[0, 0]).item(), scores[best].argmax().item()


@pytest.mark.parametrize("name", RIVALS)
def test_each_rival_learns_one_box(name):
    overlap, label = learn_one_box(name)
    assert (overlap > 0.5, label) == (True, 1)


@pytest.mark.parametrize("name", RIVALS)
def test_ignored_regions_teach_nothing_and_odd_labels_give_finite_gradients(name):
    network, images = tiny(name), torch.rand(1, 3, 64, 96) * 255
    assert sum(network.learn(images, targets([0, 0, 128, 128], ignored=True))[0].values()) == 0
    for wanted in (targets([0, 0, 0, 0], label=-1), targets([0, 0, 1, 1], [5, 5, 5, 9], [0, 0, 96, 64])):
        with torch.autocast("cpu", torch.bfloat16):
            terms = network.learn(images, wanted)[0]
        assert {term.dtype for term in terms.values()} == {torch.float32}
        assert 0 < sum(terms.values()) < math.inf
        sum(terms.values()).backward()
    assert all(tensor.grad.isfinite().all() for tensor in network.parameters())


@pytest.mark.parametrize("name", RIVALS)
def test_only_nms_waits_for_the_device(name, monkeypatch):
    """Meta tensors have no values to wait for, and do not mix with tensors on the CPU."""
    monkeypatch.setattr(proposals, "batched_nms", lambda boxes, *_: boxes.new_zeros(3, dtype=torch.long))
    network, images = tiny(name).to("meta"), torch.zeros(1, 3, 64, 96, device="meta")
    terms = network.learn(images, BoxTargets(*(part.to("meta") for part in targets([8, 8, 30, 30]))))[0]
    if name == "cst_da":
        levels = network.levels(network.pyramid.encoder(images))
        terms |= cst_da.target_losses(network, levels, network.proposer(levels), (64, 96))
    assert all(tensor.is_meta for tensor in (*terms.values(), *network.eval()(images)))


@pytest.mark.parametrize("name", DENSE)
def test_a_dense_rival_is_exported_for_any_size(name, tmp_path):
    torch.manual_seed(0)
    predictor = create_model(name, "ab", inference={"size": 64}, backbone="test_resnet", width=16, **DENSE[name])
    export(predictor.for_inference("cpu"), tmp_path / "model.onnx")
    images = torch.rand(1, 3, 64, 96) * 255
    with torch.no_grad():
        exported, own = load(tmp_path / "model.onnx", "cpu").graph(images), predictor.graph(images)
    for first, second in zip(exported, own, strict=True):  # Near ties may be ordered differently.
        torch.testing.assert_close(first.sort(1).values, second.sort(1).values, atol=1e-3, rtol=1e-3)


# Assignment and sampling


@given(st.integers(0, 999))
def test_box_codings_are_undone(seed):
    draws = torch.rand(4, 5, 2, generator=torch.Generator().manual_seed(seed)) * 50 + 1
    boxes, anchors = geometry.corners(*draws[:2]), geometry.corners(*draws[2:])
    close(geometry.from_deltas(geometry.to_deltas(boxes, anchors), anchors), boxes.tolist(), 1e-3)
    close(geometry.from_distances(geometry.to_distances(boxes, draws[2]), draws[2]), boxes.tolist(), 1e-3)


def test_atss_by_hand():
    anchors = torch.tensor([[8.0 * cell, 0, 8 * cell + 8, 8] for cell in range(6)] + [[0, -20, 48, 28]])
    # IoUs of 1/2, 1/2, four zeros and 1/18: the threshold is 0.151 + 0.239. The speck holds no centre.
    match = assignment.match_atss(targets([0, 0, 16, 8], [33, 1, 35, 3]), anchors, [6, 1])
    assert match.positive[0].nonzero()[:, 0].tolist() == [0, 1, 4]
    assert match.owners[match.positive].tolist() == [0, 0, 1]
    assert torch.equal(match.negative, ~match.positive)


def test_matching_by_iou_by_hand():
    overlaps = torch.tensor([[[0.6, 0.45, 0.1, 0.0, 0.0], [0.55, 0.0, 0.0, 0.0, 0.0], [0.0, 0.0, 0.2, 0.1, 0.0]]])
    match = assignment.match_by_iou(overlaps, torch.tensor([[False] * 4 + [True]]), 0.4, 0.5)
    assert match.positive.int().tolist() == [[1, 0, 1, 0, 0]]
    assert match.negative.int().tolist() == [[0, 0, 0, 1, 0]]
    assert match.owners[match.positive].tolist() == [0, 2]


@given(st.lists(st.sampled_from("pn-"), min_size=1, max_size=30), st.booleans())
def test_sampling_keeps_its_quotas_and_puts_positives_first(kinds, grouped):
    positive, negative = (torch.tensor([[kind == wanted for kind in kinds]]) for wanted in "pn")
    owners = torch.arange(len(kinds))[None]
    drawn, match = assignment.sample(
        assignment.Match(positive, negative, owners), 8, 2, owners % 3 if grouped else None
    )
    positives = min(kinds.count("p"), 2)
    expected = "p" * positives + "n" * min(kinds.count("n"), 8 - positives)
    assert "".join(kinds[index] for index in drawn[match.positive | match.negative]) == expected
    assert len(set(drawn[0].tolist())) == drawn.shape[1]


def test_libra_samples_evenly_from_objects_and_iou_bins():
    wanted = targets([0, 0, 10, 10], [50, 0, 60, 10])
    widths = [10] * 20 + [1] * 40 + [2] * 3 + [4] * 3  # IoUs of 1, 0.1, 0.2 and 0.4 with the first object
    boxes = torch.tensor([[[0.0, 0, width, 10] for width in widths] + [[50, 0, 60, 10]]])
    match = two_stage.match_regions(boxes, wanted)
    drawn, _ = assignment.sample(match, 8, 2, tiny("libra_rcnn").sampling_groups(boxes, match, wanted))
    assert sorted(boxes[0, drawn[0], 2].tolist()) == [1, 1, 2, 2, 4, 4, 10, 60]


def test_paa_picks_the_low_mode_up_to_its_peak():
    pad = math.inf
    losses = torch.tensor([[0.2, 3.0, 0.1, 0.3, 3.4, 2.8, pad], [pad, 5.0, *[pad] * 5], [pad] * 7])
    assert paa.low_loss_mode(losses).nonzero().tolist() == [[0, 0], [0, 2], [1, 1]]


def test_paa_votes_within_a_class():
    boxes = torch.tensor([[[0.0, 0, 10, 10], [0, 0, 9, 10], [0, 0, 11, 10]]])
    voted = paa.vote(boxes, torch.tensor([[[0.8, 0], [0.4, 0], [0, 0.9]]]))
    weight = 0.4 * math.exp(-(0.1**2) / 0.025)
    close(voted[0, [0, 2], 2], [(8 + 9 * weight) / (0.8 + weight), 11])


# Losses and heads


def test_gfls_losses_by_hand():
    close(gfl.quality_focal_loss(torch.zeros(2), torch.tensor([0.8, 0.0])), [0.09 * LN2, 0.25 * LN2])
    logits = torch.tensor([0.25, 0.5, 0.25]).log().expand(2, 3)
    close(gfl.distribution_focal_loss(logits, torch.tensor([1.25, -3.0])), [0.75 * LN2 + 0.5 * LN2, 2 * LN2])


def test_the_varifocal_loss_by_hand():
    close(vfnet.varifocal_loss(torch.zeros(2), torch.tensor([0.8, 0.0])), [0.8 * LN2, 0.75 * 0.25 * LN2])


def test_the_star_equals_torchvisions_deformable_convolution():
    torch.manual_seed(0)
    star, maps, distances = vfnet.StarConv(3), torch.randn(2, 3, 5, 7), 3 * torch.rand(2, 4, 5, 7)
    left, top, right, bottom = (distances - 1).unbind(1)  # beyond the places of a plain 3x3 kernel
    offsets = [shift for y in (-top, 0 * top, bottom) for x in (-left, 0 * left, right) for shift in (y, x)]
    expected = deform_conv2d(maps, torch.stack(offsets, 1), star.conv.weight.view(3, 3, 3, 3), padding=1)
    torch.testing.assert_close(star(maps, vfnet.star_grid(distances)), expected, atol=1e-4, rtol=0)


def test_sabls_buckets_by_hand():
    # A side at 1.75 lies 0.25 beyond the second bucket's centre, and 0.75 short of the third's.
    choice, offset = sabl.bucket_losses(torch.zeros(4), torch.zeros(4), torch.tensor(1.75))
    close(torch.stack([choice, offset]), [3 / 4 * LN2, (0.25 + 0.75 - 1 / 9) / 2])
    logits = torch.tensor([[0.1, 0.6, 0.25, 0.05], [0.05, 0.6, 0.1, 0.25]]).log()
    close(torch.stack(sabl.decode_buckets(logits, torch.full((2, 4), 0.25))), [[1.75, 1.75], [0.85, 0.6]])


def test_the_balanced_l1_loss_by_hand():
    differences, b = torch.tensor([0.0, -0.5, 1.0, 3.0], requires_grad=True), math.exp(3) - 1
    losses = libra.balanced_l1_loss(differences)
    close(losses, [0, 0.5 / b * (b / 2 + 1) * math.log(b / 2 + 1) - 0.25, 1 + 1.5 / b, 4 + 1.5 / b])
    close(torch.autograd.grad(losses.sum(), differences)[0], [0, -0.5 * math.log(b / 2 + 1), 1.5, 1.5])


def test_regions_are_pooled_from_their_own_level():
    torch.manual_seed(0)
    levels = [torch.randn(2, 3, 512 // stride, 640 // stride) for stride in proposals.REGION_STRIDES]
    boxes = torch.tensor([[30.0, 20, 30 + side, 20 + side] for side in (20, 120, 230, 460)])
    pooled = two_stage.RegionPooler(levels)(boxes.expand(2, 4, 4), 7)[4:]
    for level, stride, box, maps in zip(levels, proposals.REGION_STRIDES, boxes, pooled, strict=True):
        torch.testing.assert_close(
            maps, roi_align(level[1:], [box[None]], 7, 1 / stride, 2, True)[0], atol=1e-3, rtol=0
        )


def test_cpms_heatmaps_by_hand():
    # The mapped region is [0, 56]², in cells of one pixel. The last point's heatmap starts at (28, 28).
    box, wanted = torch.tensor([14.0, 14, 42, 42]), torch.tensor([10.5, 16.5, 46.5, 40.5])
    heatmaps = cpm.grid_targets(box, wanted, 2.0)
    assert heatmaps[8].nonzero().tolist() == [[11, 18], [12, 17], [12, 18], [12, 19], [13, 18]]
    peaks = torch.nn.functional.avg_pool2d(heatmaps, 3, 1, 1) * heatmaps
    close(cpm.grid_boxes(box, peaks, 2.0), wanted.tolist())


def test_cst_das_losses_by_hand():
    logits, objectness = torch.tensor([[0.5, 0.25, 0.25]]).log(), torch.tensor([0.75])
    close(cst_da.weighted_entropy(logits, objectness), [1.5 * LN2 * 0.5**5])
    close(cst_da.discrepancy(logits, objectness), [0.25 * 0.5**2])
    # Three anchors of objectness 1/2 weigh 1.5. The source pixel misses 1 by 1/2, and the target pixel 0 by 3/4.
    outputs = proposals.AnchorOutputs(torch.zeros(2, 3), None, None, [(1, 1, 3)])
    close(cst_da.domain_loss(torch.tensor([0, math.log(3)]).view(2, 1, 1, 1), outputs, 1), 1.5 * (1 / 4 + 9 / 16))
    values = torch.tensor([2.0], requires_grad=True)
    reversed_values = cst_da.reverse_gradient(values, 0.5)
    assert (reversed_values.item(), torch.autograd.grad(3 * reversed_values, values)[0].item()) == (2, -1.5)


def test_cst_das_heads_and_features_play_against_each_other(monkeypatch):
    def gradients():
        network, images = tiny("cst_da"), torch.rand(1, 3, 64, 64) * 255
        levels = network.levels(network.pyramid.encoder(images))
        term = cst_da.target_losses(network, levels, network.proposer(levels), (64, 64))["agreement"]
        assert term < 0  # the negated discrepancy
        return torch.autograd.grad(term, [network.outputs.cls_score.weight, levels[0]])

    head, features = gradients()
    monkeypatch.setattr(cst_da, "reverse_gradient", lambda values: values)
    assert features.any()
    torch.testing.assert_close((head, -features), gradients(), atol=1e-9, rtol=1e-4)


def test_only_confident_regions_become_pseudo_labels():
    boxes = torch.tensor([[[0.0, 0, 10, 10], [0, 0, 10, 11], [20, 0, 30, 10]]])
    found = cst_da.confident_regions(boxes, torch.tensor([[0.92, 0.95, 0.85]]))
    assert found.boxes[found.real].tolist() == [[0, 0, 10, 11]]
