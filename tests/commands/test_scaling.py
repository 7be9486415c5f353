"""Several ranks, kills and resumes, each in real processes."""

import re
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest
import torch

from faintsight.core.slots import run_jobs
from tests.jobs import share_a_teacher
from tests.samples import ROOT, command, run_process, same, scores, weights

# Runs the command line, and saves each rank's own weights when training ends.
SPY = """
import runpy, sys, torch
from faintsight.lightning_modules.base import BaseModule
def spy(self):
    own = {{name: parameter.data for name, parameter in self.named_parameters()}}
    torch.save(own, f"rank{{self.global_rank}}.pt")
BaseModule.on_fit_end = spy
runpy.run_path({root!r} + "/run.py", run_name="__main__")
"""


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(("run", "ranks"), [("infrared_run", 3), ("fog_run", 2)])
def test_any_number_of_ranks_gives_the_same_scores(request, tmp_path, run, ranks):
    folder = request.getfixturevalue(run)
    run_process("command=test", f"checkpoint={folder}", f"trainer.devices={ranks}", "output=out", cwd=tmp_path)
    assert scores(tmp_path / "out") == pytest.approx(scores(folder, "test/"), abs=1e-6)


def test_two_torchrun_nodes_train_one_gan_with_equal_weights(fog, tmp_path):
    (tmp_path / "spy.py").write_text(SPY.format(root=str(ROOT)))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    overrides = [*fog, "teachers=joint", "data.batch_size=2", "trainer.accumulate_grad_batches=2"]
    nodes = [
        subprocess.Popen([*launch, f"--node-rank={rank}", "spy.py", *overrides], cwd=tmp_path) for rank in range(2)
    ]
    assert [node.wait(300) for node in nodes] == [0, 0]
    (folder,) = (tmp_path / "runs").iterdir()
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    assert same(first, second)
    assert any(name.startswith("discriminator") for name in first)
    prefix, saved = "predictor.graph.network.", weights(folder)
    assert all(torch.equal(first[name], saved[name.removeprefix(prefix)]) for name in first if prefix in name)


def test_a_killed_gan_run_resumes_to_the_same_weights_and_one_wandb_run(cli, fog, tmp_path):
    overrides = [
        *fog,
        "trainer.max_steps=30",
        "teacher.clear_length=0.1",
        "teacher.high_length=0.1",
        "wandb.mode=offline",
    ]
    cli(*overrides, "wandb.mode=disabled", "output=unbroken")
    process = subprocess.Popen(command(*overrides, "output=broken"), cwd=tmp_path)
    wait_for((tmp_path / "broken/checkpoints/last.ckpt").exists, process)
    process.kill()
    process.wait()
    assert 0 < torch.load(tmp_path / "broken/checkpoints/last.ckpt", weights_only=True)["global_step"] < 30
    run_process("resume=broken", "data.workers=1", cwd=tmp_path)
    assert same(weights("broken"), weights("unbroken"))
    assert scores("broken") == scores("unbroken")
    steps = [
        [line.split(",")[:3] for line in (tmp_path / name / "history.csv").read_text().splitlines()]
        for name in ("broken", "unbroken")
    ]
    assert steps[0] == steps[1]
    assert len(list(tmp_path.glob("broken/wandb/offline-run-*"))) == 1


def test_a_job_gives_its_place_to_the_next_while_another_trains_its_teacher(tmp_path):
    common = {"sweep_folder": tmp_path, "trainer": {"accelerator": "cpu", "devices": 1}}
    jobs = [common | {"output": name} for name in ("trains", "needs", "other")]
    assert run_jobs(share_a_teacher, jobs, parallel=2) == [0, 0, 0]
    assert (tmp_path / "trains").read_text() == (tmp_path / "needs").read_text() == "True"


def test_the_device_checks_run_on_a_cpu():
    done = subprocess.run([sys.executable, "-m", "benchmarks.devices", "infrared"], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stdout
    assert re.search(rb"infrared, agreement \| (\S+), and \1 on the CPU", done.stdout)


def test_sigterm_does_not_look_like_success(infrared, tmp_path):
    process = subprocess.Popen(command(*infrared, "trainer.max_steps=9999", "output=run"), cwd=tmp_path)
    wait_for((tmp_path / "run/checkpoints/last.ckpt").exists, process)
    process.terminate()
    assert process.wait(60) == 128 + signal.SIGTERM


def test_ctrl_c_leaves_no_process_and_the_same_sweep_resumes(infrared, tmp_path):
    arguments = ["-m", *infrared, "seed=3", "trainer.devices=2", "trainer.max_steps=40", "output=sweep"]
    process = subprocess.Popen(
        command(*arguments), cwd=tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_for(lambda: any(tmp_path.glob("sweep/*/checkpoints/last.ckpt")), process)
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 128 + signal.SIGINT
    assert len(family) >= 3
    assert all(alive.status() == psutil.STATUS_ZOMBIE for alive in psutil.wait_procs(family, timeout=5)[1])
    assert not any(tmp_path.glob("sweep/*/metrics.json"))
    run_process(*arguments, cwd=tmp_path)
    assert len(list(tmp_path.glob("sweep/*/metrics.json"))) == 1
