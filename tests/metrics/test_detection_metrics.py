import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from faintsight.core.batches import Boxes, Detections
from faintsight.metrics.detection import DetectionMetrics, coco_truth
from faintsight.reporting.predictions import coco_results
from tests.samples import scores

SIX = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")


def truth(boxes, ignored=None):
    boxes = np.array(boxes, float).reshape(-1, 4)
    return Boxes(
        boxes,
        np.zeros(len(boxes), int),
        np.array(ignored or [False] * len(boxes), bool),
        (boxes[:, 2:] - boxes[:, :2]).prod(1),
    )


def found(boxes):
    return Detections(
        np.array(boxes, float).reshape(-1, 4), np.linspace(0.9, 0.1, len(boxes)), np.zeros(len(boxes), int)
    )


def measured(detections, truths, classes=1):
    metric = DetectionMetrics(classes)
    metric.update(range(len(truths)), detections, truths)
    return metric.compute()


def reference(content, results):
    annotations = COCO()
    annotations.dataset = content
    annotations.createIndex()
    evaluation = COCOeval(annotations, annotations.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return {name: value for name, value in zip(SIX, evaluation.stats, strict=False) if value >= 0}


A, B, C, FAR = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10], [70, 70, 90, 90]


def test_all_point_ap_by_hand():
    # A hit, a repeat, a hit and a miss: precision 1 at recall 1/3, and 2/3 at recall 2/3.
    assert measured([found([A, A, B])], [truth([A, B, C])])["map50"] == pytest.approx((1 + 2 / 3) / 3)


def test_detections_in_a_crowd_are_neither_hits_nor_false():
    result = measured([found([[72, 72, 76, 76], [80, 80, 85, 85], A])], [truth([A, FAR], [False, True])])
    assert (result["map50"], result["ap"]) == (1, pytest.approx(1))


def test_images_without_objects_are_scored_and_absent_classes_are_not():
    result = measured([found([FAR]), found([A])], [truth([]), truth([A])], classes=2)
    assert result["map50"] == 0.5
    assert result["ap_large"].isnan()
    assert measured([found([])], [truth([A])])["ap"] == 0


@given(st.integers(0, 1000))
def test_coco_measures_are_pycocotools_with_ties_and_crowds(seed):
    rng, truths, detections = np.random.default_rng(seed), [], []
    for _ in range(3):
        corners, count = rng.integers(0, 200, (6, 2)), int(rng.choice([1, 8, 330]))
        boxes = np.hstack([corners, corners + rng.integers(8, 130, (6, 2))]).astype(float)
        truths.append(truth(boxes, (rng.random(6) < 0.2).tolist())._replace(labels=rng.integers(0, 2, 6)))
        picks = rng.integers(0, 6, count)
        detections.append(
            Detections(
                boxes[picks] + rng.integers(-3, 4, (count, 4)), rng.random(count).round(1), truths[-1].labels[picks]
            )
        )
    results = [result for index, own in enumerate(detections) for result in coco_results(own, [1, 2], image_id=index)]
    expected, ours = (
        reference(coco_truth(dict(enumerate(truths)), [1, 2], ["a", "b"]), results),
        measured(detections, truths, 2),
    )
    assert {name: ours[name].item() for name in SIX if ours[name].isfinite()} == pytest.approx(expected, abs=1e-12)


def test_the_score_command_gives_the_published_figures(cli, real_data):
    folder = real_data / "cocoeval"
    predictions = folder / "instances_val2014_fakebbox100_results.json"
    cli("command=score", f"predictions={predictions}", f"truth={folder / 'instances_val2014_100.json'}", "output=out")
    published = [0.504581, 0.696973, 0.572982, 0.585626, 0.519400, 0.501398]
    assert [scores("out")[f"test/{name}"] for name in SIX] == pytest.approx(published, abs=1e-5)


def test_an_annotation_with_id_0_matches(cli, tmp_path):
    content = coco_truth({7: truth([A])}, [3], ["a"])
    content["annotations"][0]["id"] = 0
    (tmp_path / "truth.json").write_text(json.dumps(content))
    (tmp_path / "found.json").write_text(json.dumps(coco_results(found([A]), [3], image_id=7)))
    cli("command=score", "predictions=found.json", "truth=truth.json", "output=out")
    assert scores("out")["test/ap"] == pytest.approx(1)


def test_a_runs_scores_are_pycocotools_on_its_written_detections(fog_run):
    expected = reference(*(json.loads((fog_run / name).read_text()) for name in ("truth.json", "detections.json")))
    assert expected["ap50"] > 0.01
    assert {name: scores(fog_run)[f"test/{name}"] for name in expected} == pytest.approx(expected, abs=1e-12)
