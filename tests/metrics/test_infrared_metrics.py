import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from skimage import measure

from faintsight.metrics.infrared import InfraredMetrics
from faintsight.models.infrared.blobs import find_blobs
from tests.samples import save, scores


def marked(*points, shape=(32, 32)):
    mask = np.zeros(shape, bool)
    for point in points:
        mask[point] = True
    return mask


def measured(*pairs):
    metric = InfraredMetrics()
    for index, (predicted, truth) in enumerate(pairs):
        metric.update([index], [predicted], [truth])
    return {name: value.tolist() for name, value in metric.compute().items()}


def test_false_blobs_of_a_matched_blobs_area_count():
    assert measured((marked((5, 5), (20, 20), (30, 30)), marked((5, 5))))["fa"] == 2 / 1024
    result = measured((marked(np.s_[5, 5:7], np.s_[20, 20:22], np.s_[28, 3:5]), marked(np.s_[5, 5:7])))
    assert (result["pd"], result["fa"], result["f1"]) == (1, 4 / 1024, 0.5)


def test_perfect_and_empty_predictions_score_one():
    result = measured((marked((3, 3)), marked((3, 3))), (marked(), marked()))
    assert [result[name] for name in ("iou", "niou", "pd", "f1", "fa")] == [1, 1, 1, 1, 0]


def test_iou_pools_pixels_and_niou_images():
    result = measured((marked(), marked((3, 3))), (marked(np.s_[4:7, 4:7]),) * 2)
    assert (result["iou"], result["niou"]) == (0.9, 0.5)


def test_three_pixels_is_too_far_and_a_blob_serves_one_target():
    assert measured((marked((5, 8)), marked((5, 5))))["pd"] == 0
    assert measured((marked((5, 7)), marked((5, 5), (5, 9))))["pd"] == 0.5


def test_fa_divides_by_the_frames_own_pixels():
    pairs = [(marked((0, 0), shape=shape), marked(shape=shape)) for shape in ((253, 234), (17, 31))]
    assert measured(*pairs)["fa"] == 2 / 59729


def test_the_curve_follows_the_threshold():
    result = measured((np.where(marked((9, 9)), 0.7, 0.1), marked((9, 9))))
    curve = {
        round(t, 3): point
        for t, *point in zip(result["thresholds"], result["curve_pd"], result["curve_fa"], strict=True)
    }
    assert (curve[0.5], curve[0.8], curve[0.05]) == ([1, 0], [0, 0], [0, 1])


def test_an_image_that_a_sampler_repeats_counts_once():
    metric = InfraredMetrics()
    metric.update([0, 1, 0], [marked(), marked((1, 1)), marked()], [marked((1, 1))] * 3)
    assert metric.compute()["pd"] == 0.5


@given(
    arrays(np.float32, array_shapes(min_dims=2, max_dims=2, max_side=14), elements=st.sampled_from([0, 0, 0.375, 1]))
)
def test_blobs_are_scikit_images_in_the_same_order(probabilities):
    thresholds = np.array([0.2, 0.5], np.float32)
    blobs = find_blobs(probabilities, thresholds)
    expected = [
        (level, *region.centroid, region.area, *region.bbox)
        for level, threshold in enumerate(thresholds)
        for region in measure.regionprops(measure.label(probabilities > threshold, connectivity=2))
    ]
    found = np.column_stack([blobs.level, blobs.centroids, blobs.areas, blobs.boxes[:, [1, 0, 3, 2]]])
    np.testing.assert_allclose(found, np.reshape(expected, (-1, 8)), atol=1e-12)


def test_the_score_command_agrees_with_pyirstdmetrics_on_crowded_masks(cli, tmp_path):
    peer = pytest.importorskip("py_irstd_metrics")
    pixels = peer.CMMetrics(num_bins=1, threshold=0.5, metric_handlers={
        "iou": peer.IoUHandler(with_dynamic=False, with_binary=True, sample_based=False),
        "niou": peer.IoUHandler(with_dynamic=False, with_binary=True, sample_based=True),
        "f1": peer.FmeasureHandler(with_dynamic=False, with_binary=True, sample_based=False, beta=1),
    })  # fmt: skip
    targets = peer.ProbabilityDetectionAndFalseAlarmRate(num_bins=1, distance_threshold=3)
    rng = np.random.default_rng(0)
    for index in range(40):
        predicted, truth = rng.random((2, *rng.integers(20, 50, 2))) < rng.uniform(0.02, 0.2)
        save(tmp_path / f"predicted/{index}.png", predicted)
        save(tmp_path / f"truth/{index}_pixels0.png", truth)
        pixels.update(predicted.astype(float), truth)
        targets.update(predicted.astype(float), truth)
    cli("command=score", "predictions=predicted", "truth=truth", "output=out")
    expected = {name: result["binary"] for name, result in pixels.get().items()}
    found = targets.get()
    expected |= {"pd": found["probability_detection"], "fa": found["false_alarm"]}
    assert {name: scores("out")[f"test/{name}"] for name in expected} == pytest.approx(
        {name: np.mean(value) for name, value in expected.items()}, abs=1e-9
    )


def test_probability_maps_are_cut_at_half_even_where_they_are_faint(cli, tmp_path):
    for name, peak in (("sure", 200), ("unsure", 100), ("faint", 1)):
        save(tmp_path / f"predicted/{name}.png", marked((5, 5)) * np.uint8(peak) + marked((20, 20)))
        save(tmp_path / f"truth/{name}.png", marked((5, 5)))
    cli("command=score", "predictions=predicted", "truth=truth", "output=out")
    assert (scores("out")["test/pd"], scores("out")["test/fa"]) == (1 / 3, 0)
    (tmp_path / "predicted/faint.png").unlink()
    assert "faint.png has no prediction" in cli("command=score", "predictions=predicted", "truth=truth", code=2).err
    (tmp_path / "some.txt").write_text("sure.png\nunsure")
    cli("command=score", "predictions=predicted", "truth=truth", "data.test_list=some.txt", "output=some")
    assert scores("some")["test/pd"] == 1 / 2
