"""The papers' figures, and when ours may stand beside them."""

from faintsight.reporting.comparison.rows import Row
from faintsight.reporting.comparison.runs import Run

# By dataset: the numbers of training and test images, and the headline score of each ablation.
# IRSTD-1k's split and the fog on COCO are not published, so no run has those protocols.
# Neither paper says how it trained its rivals, so their figures are not listed.
_PUBLISHED = {
    "sirst": (341, 86, {"none": 0.671, "rsurd": 0.585, "resnet": 0.506, "no_attention": 0.487}),
    "mfirst": (9978, 100, {"none": 0.514, "rsurd": 0.463, "resnet": 0.444, "no_attention": 0.393}),
    "cityscapes": (
        2965,
        492,
        {
            "baseline": 0.394,
            "kg": 0.441,
            "se": 0.396,
            "ta": 0.409,
            "se_ta": 0.428,
            "kg_ta": 0.447,
            "kg_se": 0.443,
            "none": 0.462,
        },
    ),
}
_SAME_PROTOCOL = {
    "command",
    "experiment",
    "recipe",
    "ablation",
    "task",
    "data",
    "model",
    "seed",
    "data.root",
    "trainer.devices",
    "trainer.accelerator",
}
_PAPER_LAMBDAS = {"loss.lambda1": 1.0, "loss.lambda2": 1.4}


def published(run: Run) -> float | None:
    """The paper's headline score, if this is its own method with `recipe=paper`, unchanged, on the whole dataset."""
    settings, chosen = run.settings, run.config.given | run.config.written
    if not run.at_home or settings["recipe"] != "paper" or settings["model.name"] not in ("mfeu", "three_encoder"):
        return None
    if run.facts.get("ranks", settings["trainer.devices"]) != 1:  # More devices make a larger batch.
        return None
    train, test, scores = _PUBLISHED.get(settings["data.name"], (0, 0, {}))
    changed = any(key not in _PAPER_LAMBDAS or settings[key] != _PAPER_LAMBDAS[key] for key in chosen - _SAME_PROTOCOL)
    whole = run.test_set.images == test and abs(run.facts["images"]["train"] - train) <= train // 100
    return scores.get(settings["ablation"]) if whole and not changed else None


def published_for(row: Row) -> float | None:
    figures = {published(run) for run in row.runs.values()}
    return figures.pop() if len(figures) == 1 else None
