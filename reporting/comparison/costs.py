"""The columns of parameters, multiply-adds and frames per second."""

from collections.abc import Sequence
from typing import Any

from faintsight.reporting.comparison.rows import Row
from faintsight.reporting.document import DASH

Cost = dict[str, Any]


def measurements(line: Sequence[Row]) -> list[Cost]:
    """A method's costs at one input size: that of its first test set."""
    costs = [run.cost for row in line for run in row.records if "input" in run.cost]
    return [cost for cost in costs if cost["input"] == costs[0]["input"]]


def first_known(costs: Sequence[Cost], key: str) -> Any:
    return next((cost[key] for cost in costs if cost.get(key) is not None), None)


def fastest(costs: Sequence[Cost], device: str | None = None) -> Cost:
    """Other work can only slow a measurement, so the fastest counts, and a sweep's only if there is no other."""
    timed = (cost for cost in costs if "device" in cost and device in (None, cost["device"]))
    return max(timed, key=lambda cost: (not cost["shared"], cost["frames_per_second"]), default={})


def _figure(value: float | None, unit: float = 1) -> str:
    if value is None:
        return DASH
    return f"{value / unit:.{0 if not value or value / unit >= 100 else 1 if value / unit >= 10 else 2}f}"


def cost_columns(lines: Sequence[Sequence[Row]]) -> tuple[dict[str, list[str]], str]:
    """The columns, and the sentences that explain them. Speeds are all of one device: that which most lines have."""
    costs = [measurements(line) for line in lines]
    sizes = ["×".join(map(str, own[0]["input"])) if own else DASH for own in costs]
    if not any(costs):
        return {}, ""

    def coverage(device: str) -> tuple[int, int]:
        speeds = [speed for own in costs if (speed := fastest(own, device))]
        return len(speeds), sum(not speed["shared"] for speed in speeds)

    device = max(
        sorted({cost["device"] for own in costs for cost in own if "device" in cost}), key=coverage, default=""
    )
    speeds, distinct = [fastest(own, device) for own in costs], {*sizes} - {DASH}
    columns = ({"input": sizes} if len(distinct) > 1 else {}) | {
        "Params (M)": [_figure(first_known(own, "parameters"), 1e6) for own in costs],
        "MACs (G)": [_figure(first_known(own, "multiply_adds"), 1e9) for own in costs],
        "FPS": [_figure(own.get("frames_per_second")) + "†" * own.get("shared", False) for own in speeds],
    }
    size = f" of {distinct.pop()}" if len(distinct) == 1 else ""
    note = f"Multiply-adds (MACs) and frames per second (FPS) are for single images{size}"
    note += f", on {device}." if device else "."
    return columns, note + " †: timed in a sweep, whose jobs may share a device." * any(
        own.get("shared") for own in speeds
    )
