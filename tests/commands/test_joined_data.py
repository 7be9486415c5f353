import json
import shutil
from pathlib import Path

import pytest

from faintsight.models.weights import read_weights
from tests.samples import TINY_INFRARED, scores, write_pairs


def test_each_test_split_is_scored_apart_and_trained_on_by_no_set(cli, infrared, infrared_root, tmp_path):
    other = tmp_path / "other"
    write_pairs(other / "train", range(5), first_seed=700)
    write_pairs(other / "test", range(3), first_seed=800)
    for kind in ("images", "masks"):
        shutil.copy(infrared_root / f"test/{kind}/test0.png", other / f"train/{kind}/stolen.png")
    cli(*infrared, "data.also=[other]", "data.val_fraction=0", "inference.threshold=0.01", "output=run")
    assert (
        len(read_weights(Path("run"))[0].trained_on) == json.loads(Path("run/run.json").read_text())["images"]["train"]
    )
    assert "stolen" not in Path("run/splits/other/train.txt").read_text()
    cli("command=test", "checkpoint=run", "output=again")
    assert scores("again") == scores("run", "test/")
    for root in (infrared_root, other):
        cli("command=test", "checkpoint=run", f"data.root={root}", "data.also=[]", f"output=on_{root.name}")
        assert scores(f"on_{root.name}")["test/niou"] == scores("run")[f"test/{root.name}/niou"]


def test_the_three_benchmarks_train_one_model(cli, real_data, monkeypatch):
    monkeypatch.setenv("FAINTSIGHT_DATA", str(real_data))
    few = ["trainer.limit_val_batches=0", "trainer.limit_test_batches=1"]
    cli("experiment=mfeu_sirst", "data.also=[irstd1k,mfirst]", *TINY_INFRARED, *few, "output=run")
    assert {f"test/{name}/iou" for name in ("sirst", "irstd1k", "mfirst")} <= scores("run").keys()


@pytest.mark.parametrize("name", ["irstd", "absent"])
def test_an_unknown_set_is_named(cli, infrared, name):
    assert "Choose from: irstd1k, mfeu_demo, mfirst, sirst" in cli(*infrared, f"data.also=[{name}]", code=2).err
