"""W&B online, against a stand-in for its client. Nothing is sent anywhere."""

import threading
from pathlib import Path
from unittest.mock import MagicMock

import pytest

from faintsight.reporting import tracking, wandb_logger
from faintsight.reporting.tracking import WandbSettings, logged_in

ONLINE = ("wandb.mode=online", "trainer.limit_test_batches=0", "output=run")


@pytest.fixture
def wandb(monkeypatch, tmp_path):
    client = MagicMock()
    client.login.return_value = True
    client.init.return_value.configure_mock(dir=str(tmp_path), offline=False, url="https://example.org/run", id="id")
    for module in (tracking, wandb_logger):
        monkeypatch.setattr(module, "import_wandb", lambda: client)
    return client


def test_a_log_in_that_hangs_ends_offline(wandb, monkeypatch):
    monkeypatch.setattr(tracking, "PROMPT_SECONDS", 0)
    monkeypatch.setattr(tracking, "NETWORK_SECONDS", 0.05)
    never = threading.Event()
    wandb.login.side_effect = lambda **_: never.wait(5)
    assert logged_in(WandbSettings(mode="online")).mode == "offline"
    never.set()


def test_the_log_in_comes_before_the_teachers_and_without_a_key_the_run_is_offline(cli, fog, wandb):
    wandb.login.return_value = False
    told = cli(*fog, "ablation=baseline", *ONLINE).out
    assert told.index("Could not log in") < told.index("Training the clear teacher")
    assert wandb.init.call_args.kwargs["mode"] == "offline"


def test_results_are_written_before_the_upload_is_waited_for(cli, infrared, wandb):
    written = []

    def time_out(**_):
        written.append(Path("run/metrics.json").exists())
        raise TimeoutError

    wandb.init.return_value.finish.side_effect = time_out
    told = cli(*infrared, *ONLINE).out
    assert written == [True]
    assert "https://example.org/run" in told
    assert "wandb sync" in told
