"""torchmetrics Metrics for both tasks."""

from collections.abc import Sequence

HEADLINES = {"infrared": "iou", "fog": "map50"}  # the score that ranks the runs of each task
HEADLINE_WITHOUT_MASKS = "target_f1"  # Boxes and points give no IoU.
PIXEL_SCORES = ("iou", "niou", "fa", "f1")  # These need masks.
SCORE_NAMES = {
    "infrared": ("iou", "niou", "pd", "fa", "false_per_frame", "f1", "target_f1"),
    "fog": ("map50", "ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large", "ap50_small"),
}


def without_masks(key: str) -> str:
    """The score that stands in for one such as `val/iou`, where targets are labelled with boxes or points."""
    return f"val/{HEADLINE_WITHOUT_MASKS}" if key == f"val/{HEADLINES['infrared']}" else key


def validation_scores(task: str, masks: Sequence[bool]) -> list[str]:
    """The keys that validation logs, given whether each validated dataset has masks."""
    lacking = (HEADLINE_WITHOUT_MASKS,) if all(masks) else () if any(masks) else PIXEL_SCORES
    return [f"val/{name}" for name in SCORE_NAMES[task] if masks and name not in lacking]
