"""Finding bright and dark targets in one frame."""

import cv2
import numpy as np

BACKGROUND = (21, 21)  # pixels whose mean a spot is compared with
_NEAR = np.ones((15, 15), np.uint8)


def either_polarity(frame: np.ndarray, bright: np.ndarray, dark: np.ndarray) -> np.ndarray:
    """Of two (H, W) probability maps, at each pixel the one whose kind of spot is the stronger one nearby.

    Cameras sharpen, so a bright target has a dark rim, which the greater of the two maps would mark too.
    """
    contrast = frame - cv2.blur(frame, BACKGROUND)
    return np.where(cv2.dilate(contrast, _NEAR) >= -cv2.erode(contrast, _NEAR), bright, dark)
