"""Each piece of work, done by the baseline and by Faintsight, in processes of their own."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.workloads import ABLATIONS
from faintsight.callbacks import WARM_UP_STEPS

ROOT = Path(__file__).parents[1]


class Timing(NamedTuple):
    seconds: float
    peak_mb: float  # of the largest process
    figures: Any = None  # results that both sides must agree on
    data_wait: float | None = None


def timed(*arguments: Any, code: int = 0) -> tuple[Timing, str]:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, arguments)], cwd=ROOT, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0), errors.seek(0)
        if os.waitstatus_to_exitcode(status) != code:
            raise SystemExit(f"{arguments} failed:\n{output.read()}{errors.read()}")
        return Timing(seconds, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)), output.read()


def call(module: str, function: str, *arguments: Any, whole: bool = False) -> Timing:
    """What a function of `plain` or `calls` reports or, with `whole`, the time of its process."""
    timing, output = timed("-m", f"benchmarks.{module}", function, json.dumps(arguments, default=str))
    return timing if whole else timing._replace(**json.loads(output))


def last_row(history: Path) -> dict[str, str]:
    return list(csv.DictReader(history.read_text().splitlines()))[-1]


@dataclass
class Bench:
    infrared_data: Path
    fog_data: Path
    infrared: Path  # trained runs
    fog: Path
    scratch: Path
    steps: int
    sweep_steps: int

    @property
    def fog_overrides(self) -> tuple[str, ...]:
        return "experiment=fog_folder", f"data.root={self.fog_data}", "recipe=quick", "model.pretrained=false"

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def training(self, batch: int, *overrides: str) -> Timing:
        folder, unscored = self.folder(), ("trainer.limit_val_batches=0", "trainer.limit_test_batches=0")
        timing, _ = timed(
            "run.py", *overrides, *unscored, f"trainer.max_steps={self.steps + WARM_UP_STEPS}", f"output={folder}"
        )
        last = last_row(folder / "history.csv")
        return timing._replace(
            seconds=batch / float(last["speed/images_per_second"]), data_wait=float(last["speed/data_wait"])
        )

    def pairs(self) -> dict[str, tuple[str, Callable[[], Timing], Callable[[], Timing]]]:
        """By name: what the seconds are of, the baseline, and ours."""
        sirst, roads, steps, fog = self.infrared_data, self.fog_data, self.steps + WARM_UP_STEPS, self.fog_overrides
        frames = next(folder for folder in (sirst / "images", sirst / "train/images") if folder.is_dir())
        predict = ("run.py", "command=predict", f"checkpoint={self.infrared}", f"source={frames}")
        sweep = ("run.py", "-m", *fog, "sweep=fog_ablation", f"trainer.max_steps={self.sweep_steps}", "data.curve=[]")

        def plain_sweep() -> Timing:
            jobs = [call("plain", "train_fog", roads, self.sweep_steps, name, True, whole=True) for name in ABLATIONS]
            return Timing(sum(job.seconds for job in jobs), max(job.peak_mb for job in jobs))

        def own_sweep() -> Timing:
            folder = self.folder()
            timing, _ = timed(*sweep, "trainer.check_val_every_n_epoch=999", f"output={folder}")
            # The jobs are not children of the timed process, so they report their own memory.
            peaks = (float(last_row(history)["speed/peak_memory_mb"]) for history in folder.glob("*/history.csv"))
            return timing._replace(peak_mb=max(peaks))

        def both(function: str, *arguments: Any) -> tuple[Callable[[], Timing], Callable[[], Timing]]:
            return lambda: call("calls", function, False, *arguments), lambda: call("calls", function, True, *arguments)

        def lightning() -> Timing:
            return timed("-c", "import pytorch_lightning")[0]

        return {
            "mfeu_training": (
                "a step on 16 crops of 256²",
                lambda: call("plain", "train_infrared", sirst, steps),
                lambda: self.training(16, "experiment=mfeu_folder", f"data.root={sirst}"),
            ),
            "fog_training": (
                "a step on 8 images of 320×192",
                lambda: call("plain", "train_fog", roads, steps),
                lambda: self.training(8, *fog, "teacher.clear_length=0.01", "teacher.high_length=0.01"),
            ),
            "fog_sweep": (
                f"8 ablations of {self.sweep_steps} steps",
                plain_sweep,
                own_sweep,
            ),
            "mfeu_predict": (
                f"{len(list(frames.iterdir()))} images, with start-up",
                lambda: call("plain", "predict_infrared", self.infrared, frames, self.folder(), whole=True),
                lambda: timed(*predict, f"output={self.folder()}")[0],
            ),
            "fast_predict": ("ten 640×512 frames, against DNANet", *both("segment", "dnanet")),
            "fast_against_shipped": ("ten 640×512 frames, against the shipped model", *both("segment", "shipped")),
            "fog_predict_one": ("96 images, one at a time", *both("detect", self.fog, roads, 1)),
            "fog_predict_batched": ("96 images, 16 at a time", *both("detect", self.fog, roads, 16)),
            "pd_fa": ("85 images, 22 thresholds", *both("curves", self.infrared, sirst)),
            "coco": ("5,000 images, against pycocotools", *both("coco", 5000)),
            "help": ("against importing Lightning", lightning, lambda: timed("run.py", "--help")[0]),
            "typo": ("against importing Lightning", lightning, lambda: timed("run.py", "sed=1", code=2)[0]),
        }
