"""The papers' figures, and when ours may stand beside them."""

from faintsight.reporting.comparison import Run

# By dataset: the numbers of training and test images, and the headline score of each ablation.
# IRSTD-1k's split and the fog on COCO are not published, so no run has those protocols.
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
    "seed",
    "data.root",
    "trainer.devices",
    "trainer.accelerator",
}
_PAPER_LAMBDAS = {"loss.lambda1": 1.0, "loss.lambda2": 1.4}


def published(run: Run) -> float | None:
    """The paper's headline score, if this is `recipe=paper`, unchanged, on the whole dataset."""
    settings = run.settings
    train, test, scores = _PUBLISHED.get(settings["data.name"], (0, 0, {}))
    changed = {
        key for key in run.given - _SAME_PROTOCOL if key not in _PAPER_LAMBDAS or settings[key] != _PAPER_LAMBDAS[key]
    }
    whole = run.images["test"] == test and abs(run.images.get("train", 0) - train) <= train // 100
    return scores.get(settings["ablation"]) if settings["recipe"] == "paper" and whole and not changed else None
