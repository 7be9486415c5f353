"""Run everything that needs a GPU, on generated scenes and with no network, and print a table to paste into a report.

Without a GPU it runs on the CPU. The exit code is 1 if a check fails.
"""

import argparse
import json
import platform
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch

from benchmarks.pairs import Bench, last_row, timed
from faintsight.core.devices import pick_device
from faintsight.datamodules.fog import demo as fog_demo
from faintsight.datamodules.infrared import demo as infrared_demo
from faintsight.metrics import HEADLINES

AGREEMENT = 0.002  # between a score on the GPU and on the CPU
LEARNT = 0.3  # the least IoU or mAP50 of a run of the full length
PAIRS = ("mfeu_training", "fog_training", "mfeu_predict", "fog_predict_one", "fog_predict_batched", "fast_predict")
_SMALL = {
    "infrared": ("model.widths=[4,4,4,4,8,8]", "augment.size=64"),
    "fog": ("model.backbone=test_resnet", "model.width=16", "data.batch_size=2", "trainer.limit_test_batches=1"),
}


class Checks:
    """Each check gives a line of text, or ends with SystemExit."""

    def __init__(self, scratch: Path, small: bool) -> None:
        self.scratch, self.small, self.on_gpu = scratch, small, pick_device().type == "cuda"
        infrared_demo.write_scenes(scratch / "infrared")
        fog_demo.write_scenes(scratch / "fog", {"train": 8, "val": 2, "test": 8} if small else fog_demo.COUNTS)
        runs = scratch / "infrared-0", scratch / "fog-0"
        self.bench = Bench(scratch / "infrared", scratch / "fog", *runs, scratch, 30, 0)

    def _score(self, task: str, run: Path) -> float:
        return float(json.loads((run / "metrics.json").read_text())[f"test/{HEADLINES[task]}"])

    def train(self, task: str, name: str, *overrides: str) -> str:
        run, experiment = self.scratch / f"{task}-{name}", "mfeu_folder" if task == "infrared" else "fog_folder"
        common = [f"experiment={experiment}", f"data.root={self.scratch / task}", "recipe=quick", "wandb.mode=disabled"]
        common += ["trainer.limit_val_batches=0", f"trainer.max_steps={5 if self.small else 300}"]
        if task == "fog":
            common += ["model.pretrained=false", "data.curve=[]", "teacher.clear_length=0.5", "optim.lr=2e-3"]
        timed("run.py", *common, *(_SMALL[task] if self.small else ()), *overrides, f"output={run}")
        score, speed = self._score(task, run), last_row(run / "history.csv")
        if score < LEARNT and not self.small:
            raise SystemExit(f"it learnt too little: {HEADLINES[task]} {score:.3f}")
        rate, wait = (float(speed[f"speed/{key}"]) for key in ("images_per_second", "data_wait"))
        return f"{HEADLINES[task]} {score:.3f}, {rate:.0f} images a second, {wait:.0%} waiting for data"

    def agreement(self, task: str) -> str:
        run, again = self.scratch / f"{task}-0", self.scratch / f"{task}-on-cpu"
        timed("run.py", "command=test", f"checkpoint={run}", "trainer.accelerator=cpu", f"output={again}")
        there, here = self._score(task, run), self._score(task, again)
        if abs(there - here) > AGREEMENT:
            raise SystemExit(f"{there:.4f} against {here:.4f} on the CPU")
        return f"{there:.4f}, and {here:.4f} on the CPU"

    def pair(self, name: str) -> str:
        work, baseline, ours = self.bench.pairs()[name]
        slow, fast = baseline().seconds, ours().seconds
        return f"{slow / fast:.1f}× the plain loop: {fast:.3g} s for {work}"

    def all(self) -> Iterator[tuple[str, Callable[[], str] | None]]:
        """By name; None for a check that this machine cannot run."""
        gpus = torch.cuda.device_count() if self.on_gpu else 0
        for task in HEADLINES:
            yield f"{task}, bf16", partial(self.train, task, "0", "trainer.precision=bf16-mixed")
            yield f"{task}, fp16", partial(self.train, task, "1", "trainer.precision=16-mixed") if gpus else None
            yield f"{task}, agreement", partial(self.agreement, task)
            several = partial(self.train, task, "2", f"trainer.devices={gpus}")
            yield f"{task}, all GPUs", several if gpus > 1 else None
        compiled = partial(self.train, "infrared", "3", "model=small_unet", "compile=reduce-overhead")
        yield "torch.compile, model=small_unet", None if self.small else compiled
        for name in PAIRS:
            yield name, None if self.small else partial(self.pair, name)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.devices", description=__doc__)
    parser.add_argument("names", nargs="*", help="words of the first column, such as fog; by default all checks")
    parser.add_argument("--small", action="store_true", help="tiny networks and five updates; the default on a CPU")
    options, device, failed = parser.parse_args(), pick_device(), False
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "no GPU"
    print(f"{name}, torch {torch.__version__}, {platform.platform()}\n\n| check | result | seconds |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, check in Checks(Path(scratch), options.small or device.type != "cuda").all():
            if options.names and not any(word in name for word in options.names):
                continue
            started = time.perf_counter()
            try:
                result = check() if check else "not run here"
            except (SystemExit, OSError) as error:
                result, failed = f"**failed**: {str(error).strip().splitlines()[-1]}", True
            print(f"| {name} | {result} | {time.perf_counter() - started:.0f} |", flush=True)
    raise SystemExit(int(failed))


if __name__ == "__main__":
    main()
