"""Choosing a threshold without labels, on frames that hold no target."""

from collections.abc import Iterable

import numpy as np

from faintsight.core.errors import UserError, log
from faintsight.models.infrared.blobs import find_blobs
from faintsight.models.infrared.segmenter import Segmenter

# Even steps of the logit, from a probability of 0.018 to the last that float32 tells from 1.
THRESHOLDS = np.unique((1 / (1 + np.exp(-np.arange(-4, 16.01, 0.125)))).astype(np.float32))


def quiet_threshold(segmenter: Segmenter, frames: Iterable[np.ndarray], false_per_frame: float) -> float:
    """The lowest threshold at which, and above which, these frames give at most that many targets on average."""
    counts, seen = np.zeros(len(THRESHOLDS)), 0
    for frame in frames:
        blobs = find_blobs(segmenter.probabilities([frame])[0], THRESHOLDS)
        counts += np.bincount(blobs.level, segmenter.settings.takes_area(blobs.areas), len(THRESHOLDS))
        seen += 1
    level = int(np.flatnonzero(counts > false_per_frame * seen).max(initial=-1)) + 1
    if level == len(THRESHOLDS):
        raise UserError(
            f"Even the highest threshold leaves {counts[-1] / seen:.3g} targets a frame. Check that the frames hold "
            "none, limit inference.min_area and inference.max_area, or fine-tune on them with all-black masks."
        )
    log.info(
        "The threshold %.7g gives %.3g false targets a frame on %d frames.",
        THRESHOLDS[level],
        counts[level] / seen,
        seen,
    )
    if false_per_frame * seen < 10:
        log.warning("That rests on fewer than ten false targets. Give more frames for a rate that holds on others.")
    return float(THRESHOLDS[level])
