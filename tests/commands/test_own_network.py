import re
import shlex

from faintsight.models import registry
from tests.samples import ROOT, scores


def test_the_tutorial_works_as_written(cli, tmp_path, monkeypatch):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/own-network.md").read_text(), re.DOTALL))
    (tmp_path / "conf/model").mkdir(parents=True)
    (tmp_path / "conf/model/tiny.yaml").write_text(blocks["yaml"])
    (tmp_path / "tiny.py").write_text(blocks["python"])
    monkeypatch.syspath_prepend(tmp_path)
    for line in blocks["sh"].splitlines():
        cli(*shlex.split(line)[2:], "wandb.mode=disabled")
    assert scores("runs/tiny-test") == scores("runs/tiny", "test/")
    assert scores("runs/tiny")["test/iou"] > 0.3

    # The run's config.yaml holds the import path too, and must not be followed.
    registry._registered.clear()
    assert "give its model= again" in cli("command=test", "checkpoint=runs/tiny", code=2).err
