"""Run each pair in turn, and print medians, ranges, ratios and peak memory as a Markdown table."""

import argparse
import math
import os
import statistics
import tempfile
from pathlib import Path

from benchmarks.measures import measures
from benchmarks.pairs import Bench, Timing


def summary(timings: list[Timing]) -> tuple[float, str]:
    seconds = [timing.seconds for timing in timings]
    median = statistics.median(seconds)
    return median, f"{median:.3g} ({min(seconds):.3g}–{max(seconds):.3g})" if len(seconds) > 1 else f"{median:.3g}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("pairs", nargs="*", help="names from the tables' first columns; by default all but race")
    parser.add_argument("--infrared", type=Path, required=True, help="a run of experiment=mfeu_sirst")
    parser.add_argument("--fog", type=Path, required=True, help="a run of experiment=fog_folder recipe=quick")
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("FAINTSIGHT_DATA", "data"), help="holds sirst and roads"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--steps", type=int, default=4, help="timed training steps; use 200 on a GPU")
    parser.add_argument("--sweep-steps", type=int, default=20, help="steps of each job of the sweep; use 800 on a GPU")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        data, infrared, fog = (path.resolve() for path in (options.data, options.infrared, options.fog))
        bench = Bench(data / "sirst", data / "roads", infrared, fog, Path(scratch), options.steps, options.sweep_steps)
        pairs, alone = bench.pairs(), measures(bench)
        names = options.pairs or [*pairs, *(name for name in alone if name != "race")]
        if unknown := set(names) - {*pairs, *alone}:
            parser.error(f"there is no pair {min(unknown)}; choose from {', '.join([*pairs, *alone])}")
        print("| pair | seconds for | baseline | ours | ratio | peak MB | data wait |\n" + "|---" * 7 + "|")
        for name in (name for name in names if name in pairs):
            work, baseline, ours = pairs[name]
            theirs, own = map(list, zip(*((baseline(), ours()) for _ in range(options.repeats)), strict=True))
            if not all(map(math.isclose, theirs[0].figures or [], own[0].figures or [], strict=True)):
                raise SystemExit(f"{name}: the two sides disagree.\n{theirs[0].figures}\n{own[0].figures}")
            (slow, first), (fast, second) = summary(theirs), summary(own)
            memory = " / ".join(f"{max(timing.peak_mb for timing in side):.0f}" for side in (theirs, own))
            wait = "" if own[0].data_wait is None else f"{max(timing.data_wait for timing in own):.0%}"
            print(f"| {name} | {work} | {first} | {second} | {slow / fast:.1f}× | {memory} | {wait} |", flush=True)
        print("\n| measure | of | figure |\n|---|---|---|")
        for name in (name for name in names if name in alone):
            print(f"| {name} | {alone[name][0]} | {alone[name][1]()} |", flush=True)


main()
