"""The rows of the second table: each gives a figure with its unit, from processes of its own."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Callable

from benchmarks.pairs import ROOT, Bench, call, timed
from benchmarks.scaling import loopback_bytes
from faintsight.models.weights import read_weights

MANY = 100_000
DNANET_IOU = 0.748  # published for the 213/214 lists
RACE = ("recipe=quick", "model=small_unet", "data.batch_size=8", "data.val_fraction=0", "wandb.mode=disabled")


def measures(bench: Bench) -> dict[str, tuple[str, Callable[[], str]]]:
    """By name: what is measured, and how."""

    def loader(generate_fog: bool) -> str:
        return f"{call('scaling', 'loader', bench.scratch, generate_fog, {}).seconds:.0f} samples a second"

    def starts() -> str:
        first, second = (call("scaling", "start", bench.scratch, MANY).seconds for _ in range(2))
        return f"{second:.1f} s, and {first:.0f} s the first time"

    def traffic() -> str:
        """A ring of two ranks sends twice what it averages. Two lengths cancel what starting and ending send."""
        sent, unscored = [], ("trainer.limit_val_batches=0", "trainer.limit_test_batches=0")
        teachers = ("teacher.clear_length=0.1", "teacher.high_length=0.1")  # one update each, at both lengths
        for updates in (2, 6):
            before, folder = loopback_bytes(), bench.folder()
            ranks = ("trainer.accelerator=cpu", "trainer.devices=2", "trainer.accumulate_grad_batches=2")
            lengths = (f"trainer.max_steps={updates}", "data.batch_size=2", f"output={folder}")
            timed("run.py", *bench.fog_overrides, *unscored, *teachers, *ranks, *lengths)
            sent.append(loopback_bytes() - before)
        size = sum(tensor.nbytes for tensor in read_weights(folder)[1].values())
        return f"{(sent[1] - sent[0]) / 4 / 2 / size:.2f} times the network"

    def sweep() -> str:
        """Follows the launcher's lines. The first two jobs share a teacher, so one must give way to the third."""
        jobs = ("-m", *bench.fog_overrides, "seed=0,1", "ablation=baseline,kg", "hydra.launcher.parallel=2")
        short = ("trainer.max_steps=2", "teacher.clear_length=15", "trainer.limit_test_batches=0")
        command = [sys.executable, "run.py", *jobs, *short, "trainer.limit_val_batches=0", f"output={bench.folder()}"]
        started, times = time.perf_counter(), dict[str, float]()
        with subprocess.Popen(
            command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            for line in process.stdout or ():
                if job := re.match(r"Started job (\d)", line):
                    times.setdefault(job[1], time.perf_counter() - started)
        return f"after {times['3'] - times['1']:.0f} s of {time.perf_counter() - started:.0f}"

    def race() -> str:
        lists, folder = bench.infrared_data.with_name("sirst_half_lists"), bench.folder()
        data = (
            f"data.root={bench.infrared_data}",
            *(f"data.{own}_list={lists / own}.txt" for own in ("train", "test")),
        )
        seconds = timed("run.py", "experiment=mfeu_folder", *data, *RACE, f"output={folder}")[0].seconds
        ours = json.loads((folder / "metrics.json").read_text())["test/iou"]
        theirs = call("plain", "train_dnanet", bench.infrared_data, lists, 20 * seconds).seconds
        return f"IoU {ours:.3f} in {seconds:.0f} s; DNANet has {theirs:.3f} after 20 times that"

    return {
        "loader": ("one worker on Cityscapes-sized frames, three views", lambda: loader(False)),
        "loader_generated": ("the same with fog from disparity", lambda: loader(True)),
        "second_start": (f"reading {MANY:,} images with their boxes again", starts),
        "traffic": ("averaged in a fog update of two batches on two ranks", traffic),
        "giving_way": ("the next job's start, when one meets a teacher's lock", sweep),
        "race": (f"SIRST's 213/214 lists, on which DNANet publishes {DNANET_IOU}; it takes hours on a CPU", race),
    }
