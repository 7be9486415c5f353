"""Photos without labels, and the boxes that a teacher gives them."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from faintsight.core.batches import Boxes, Detections

MAX_BOXES = 100  # of a photo


class PseudoLabels:
    """Loader workers share `table`, so it is only ever changed in place.

    Args:
        photos: each gives an (H, W, 3) uint8 image.
        share: of the training samples that are photos, once those have labels.

    Attributes:
        table: (photos, MAX_BOXES, 6) with xyxy, the label, and whether the box is an ignored region. A label of -1 is
            padding, and NaN means that no teacher has looked yet.
    """

    def __init__(self, photos: Sequence[Callable[[], np.ndarray]], share: float) -> None:
        self.photos, self.share = photos, share
        self.table = torch.full((len(photos), MAX_BOXES, 6), torch.nan).share_memory_()

    @property
    def labelled(self) -> bool:
        return not self.table[0, 0, 0].isnan()

    def label(self, photo: int, found: Detections, threshold: float, doubt: float) -> None:
        """Boxes that score above `threshold` are objects. Those above `doubt` are ignored regions."""
        rows = np.column_stack([found.boxes, found.labels, found.scores <= threshold])[found.scores > doubt][:MAX_BOXES]
        self.table[photo] = -1
        self.table[photo, : len(rows)] = torch.from_numpy(rows)

    def truth(self, photo: int) -> Boxes:
        rows = self.table[photo][self.table[photo, :, 4] >= 0].double().numpy()
        return Boxes(rows[:, :4], rows[:, 4].astype(np.int64), rows[:, 5] > 0, (rows[:, 2:4] - rows[:, :2]).prod(1))
