"""Run folders of format version 1 keep their results.

Release 0.2.0 wrote the archive's folders, on the generated images beside them: for each task a run that was killed an
epoch before its end, the same run resumed to its end, and one prediction. Pictures and some checkpoints are left out.
"""

import csv
import json
import tarfile
from pathlib import Path

import pytest
import torch

from tests.samples import scores, weights

pytestmark = pytest.mark.parametrize("task", ["infrared", "fog"])


@pytest.fixture(autouse=True)
def unpacked(tmp_path):
    with tarfile.open(Path(__file__).with_name("version_1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    for config in tmp_path.rglob("config.yaml"):
        config.write_text(config.read_text().replace("ROOT", str(tmp_path)))


def test_a_finished_run_gives_its_old_test_scores(cli, task):
    cli("command=test", f"checkpoint={task}_finished", "output=again")
    old = scores(f"{task}_finished", "test/")
    assert {key: scores("again")[key] for key in old} == pytest.approx(old, abs=1e-3)


def test_a_finished_run_predicts_what_it_did(cli, task):
    source, table = {
        "infrared": ("frames/test/images/test0.png", "targets.csv"),
        "fog": ("streets/a.jpg", "detections.csv"),
    }[task]
    cli("command=predict", f"checkpoint={task}_finished", f"source={source}", "inference.bf16=false", "output=again")
    old, new = (
        list(csv.DictReader(Path(name, table).read_text().splitlines())) for name in (f"{task}_predicted", "again")
    )
    assert old
    for then, now in zip(old, new, strict=True):
        assert [float(now[key]) for key in ("x", "y", "score")] == pytest.approx(
            [float(then[key]) for key in ("x", "y", "score")], abs=0.02
        )


def test_a_killed_run_resumes_to_its_old_weights(cli, task):
    start = weights(f"{task}_killed")
    cli(f"resume={task}_killed")
    old, new = weights(f"{task}_finished"), weights(f"{task}_killed")

    def distance(state):
        return torch.cat([(state[name] - tensor).flatten() for name, tensor in old.items() if tensor.ndim]).norm()

    assert distance(new) < 0.05 * distance(start)  # Another CPU rounds differently.
    assert scores(f"{task}_killed")[f"test/{'iou' if task == 'infrared' else 'map50'}"] > 0.65
    facts = (json.loads(Path(f"{task}_{name}/run.json").read_text()) for name in ("killed", "finished"))
    assert len({(own["updates"], own["id"]) for own in facts}) == 1
