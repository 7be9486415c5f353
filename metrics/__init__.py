"""torchmetrics Metrics for both tasks."""

HEADLINES = {"infrared": "iou", "fog": "map50"}  # the score that ranks the runs of each task
SCORE_NAMES = {
    "infrared": ("iou", "niou", "pd", "fa", "false_per_frame", "f1"),
    "fog": ("map50", "ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large", "ap50_small"),
}
