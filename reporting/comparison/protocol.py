"""How a table's rows were trained: the budget that they share, and what differs between them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from faintsight.reporting.comparison.rows import Row, grouped
from faintsight.reporting.comparison.runs import Run
from faintsight.reporting.document import DASH

UPDATES, TEACHERS = "updates", "of which teachers'"


def _starting_weights(run: Run) -> str:
    settings = run.settings
    pretrained, backbone = settings.get("model.pretrained"), settings.get("model.backbone")
    if settings.get("checkpoint"):
        return "/".join(Path(settings["checkpoint"]).parts[-2:])
    kind = Path(pretrained).name if isinstance(pretrained, str) else "pretrained" if pretrained else "random"
    taught = settings.get("teachers") == "frozen" and settings.get("teacher.start_student")
    return kind + f" {backbone}" * bool(backbone) + ", then the teacher's" * bool(taught)


def _input_size(run: Run) -> str:
    side, crop = run.settings.get("augment.size"), run.settings.get("augment.crop")
    if crop:
        return f"{crop[1]}×{crop[0]} crops at side {side}"
    return f"resized to {side}×{side}" if run.settings.get("augment.resize") else f"{side}×{side} crops"


def _batch(run: Run) -> str:
    """Images per update."""
    settings = run.settings
    size, devices = (
        settings["data.batch_size"] * settings["trainer.accumulate_grad_batches"],
        settings["trainer.devices"],
    )
    if "ranks" in run.facts:
        return str(size * run.facts["ranks"])
    devices = len(devices) if isinstance(devices, list) else devices
    known = isinstance(devices, int) and devices > 0
    return str(size * devices * settings["trainer.num_nodes"]) if known else f"{size} per device"


def _labels(run: Run) -> str:
    settings, kind = run.settings, ""
    if settings["task"] == "fog" and not settings.get("data.already_foggy"):
        kind = " foggy" if settings.get("data.foggy_labels") and settings.get("data.beta") else " clear"
    return f"{run.facts['images']['train']:,}{kind} images" + " + unlabelled" * bool(settings.get("data.unlabelled"))


def _describe(run: Run) -> dict[str, str]:
    """Nothing for a filter without weights, or for weights whose training is unknown."""
    if not (updates := run.facts.get("updates")):
        return {}
    teachers = run.facts.get("teacher_updates", None if run.settings.get("teachers") == "frozen" else 0)
    return {
        "recipe": str(run.settings["recipe"]),
        "starting weights": _starting_weights(run),
        "input": _input_size(run),
        "batch": _batch(run),
        UPDATES: f"{updates:,} + teachers'" if teachers is None else f"{updates + teachers:,}",
        TEACHERS: DASH if teachers is None else f"{teachers:,}",
        "labels": _labels(run),
    }


def _span(values: Iterable[str]) -> str:
    """One value, a range of numbers, or a list of other values."""
    distinct = sorted(set(values))
    if len(distinct) > 1 and all(value.replace(",", "").isdigit() for value in distinct):
        distinct.sort(key=lambda value: int(value.replace(",", "")))
        return f"{distinct[0]} to {distinct[-1]}"
    return " or ".join(distinct)


class Protocol:
    """The training of a table's lines, of which each has one row per test set."""

    def __init__(self, lines: Sequence[Sequence[Row]]) -> None:
        self.lines = [
            [
                (run.trained_on, facts | {"seeds": str(len(row.runs))})
                for row in line
                for run in row.runs.values()
                if (facts := _describe(run))
            ]
            for line in lines
        ]
        self.everything = [entry for line in self.lines for entry in line]
        self.datasets = sorted({dataset for dataset, _ in self.everything})
        self.aspects = list(self.everything[0][1]) if self.everything else []
        by_dataset = grouped(self.everything, lambda entry: entry[0]).values()
        self.differing = [
            aspect for aspect in self.aspects if any(len({own[aspect] for _, own in same}) > 1 for same in by_dataset)
        ]

    def _cell(self, entries: Sequence[tuple[str, dict[str, str]]], aspect: str) -> str:
        spans = [_span(own[aspect] for name, own in entries if name == dataset) for dataset in self.datasets]
        return " / ".join(span or DASH for span in spans) if len({*spans} - {""}) > 1 else max(spans) or DASH

    def columns(self) -> dict[str, list[str]]:
        """What differs, for each line. The updates are the budget, so they always come along."""
        aspects = (aspect for aspect in self.aspects if aspect in (*self.differing, UPDATES))
        return {aspect: [self._cell(line, aspect) for line in self.lines] for aspect in aspects}

    def slashes(self, cells: Iterable[str]) -> str:
        return f" Values with slashes are for {' / '.join(self.datasets)}." * any(" / " in cell for cell in cells)

    def summary(self) -> str:
        """Sentences for a caption."""
        if not self.everything:
            return ""
        cells = {aspect: self._cell(self.everything, aspect) for aspect in self.aspects}
        common = {key: cell for key, cell in cells.items() if key not in self.differing or key == UPDATES}
        common[UPDATES] += " (teachers counted)" * (cells[TEACHERS] not in ("0", DASH))
        stated = "; ".join(f"{key}: {cell}" for key, cell in common.items() if key != TEACHERS)
        named = ["teachers" if aspect == TEACHERS else aspect for aspect in self.differing]
        differ = f" The rows differ in {', '.join(named)}, as a second table shows." * bool(named)
        return f"{stated[0].upper()}{stated[1:]}.{self.slashes(common.values())}{differ}"
