import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

os.environ.update(OMP_NUM_THREADS="1", HF_HUB_OFFLINE="1", WANDB_MODE="offline", CUDA_VISIBLE_DEVICES="")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
DATA = Path(os.environ["FAINTSIGHT_DATA"]).resolve() if os.environ.get("FAINTSIGHT_DATA") else None


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(scope="session", autouse=True)
def private_caches():
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(XDG_CACHE_HOME=folder, WANDB_DATA_DIR=folder, WANDB_CONFIG_DIR=folder)
        yield


@pytest.fixture
def real_data():
    if DATA is None:
        pytest.skip("FAINTSIGHT_DATA is not set")
    return DATA


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """The command line, in this process and in an empty folder. It must exit with `code`."""
    from faintsight import run

    monkeypatch.chdir(tmp_path)

    def call(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["run.py", *map(str, arguments)])
        capsys.readouterr()
        try:
            run.main()
            status = 0
        except SystemExit as stop:
            status = stop.code
        outcome = Outcome(status, *capsys.readouterr())
        assert status == code, outcome.out + outcome.err
        assert "Traceback" not in outcome.err
        return outcome

    return call


@pytest.fixture(scope="session")
def infrared_root(tmp_path_factory):
    from tests.samples import write_infrared

    return write_infrared(tmp_path_factory.mktemp("frames"))


@pytest.fixture(scope="session")
def fog_root(tmp_path_factory):
    from faintsight.datamodules.fog.demo import write_scenes

    root = tmp_path_factory.mktemp("streets")
    write_scenes(root, {"train": 8, "val": 3, "test": 11})
    return root


@pytest.fixture(scope="session")
def infrared(infrared_root):
    """Overrides of a tiny infrared run."""
    from tests.samples import TINY_INFRARED

    return ["experiment=mfeu_folder", f"data.root={infrared_root}", *TINY_INFRARED]


@pytest.fixture(scope="session")
def fog(fog_root):
    """Overrides of a tiny fog run."""
    from tests.samples import TINY_FOG

    return ["experiment=fog_folder", f"data.root={fog_root}", *TINY_FOG]


def _trained(factory, overrides):
    from tests.samples import run_process

    folder = factory.mktemp("trained") / "run"
    run_process(*overrides, f"output={folder}")
    return folder


@pytest.fixture(scope="session")
def infrared_run(tmp_path_factory, infrared):
    return _trained(tmp_path_factory, [*infrared, "trainer.max_steps=90", "optim.lr=0.02"])


@pytest.fixture(scope="session")
def fog_run(tmp_path_factory, fog):
    return _trained(tmp_path_factory, [*fog, "trainer.max_steps=40", "optim.lr=0.01", "data.curve=[0,0.02]"])
