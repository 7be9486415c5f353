"""The base of metrics that must not depend on batch size, order or the number of ranks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

Results = dict[str, Any]


def _gather(records: Tensor, group: Any = None) -> list[Tensor]:
    """Every rank's records. They lie on the host, and NCCL gathers such tensors only as objects."""
    gathered: list[Any] = [None] * torch.distributed.get_world_size(group)
    torch.distributed.all_gather_object(gathered, records, group)
    return gathered


class PerImageMetric(Metric):
    """Keeps one record per image. An id that comes twice, as when a sampler pads, counts once."""

    full_state_update = False
    packed: list[Tensor]

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(dist_sync_fn=_gather, **kwargs)
        self.add_state("packed", default=[], dist_reduce_fx="cat")
        self.set_dtype(torch.float64)

    def keep(self, image_id: int, record: np.ndarray) -> None:
        self.packed.append(
            torch.from_numpy(np.concatenate([[image_id, record.size], record.ravel()], dtype=np.float64))
        )

    def records(self) -> dict[int, np.ndarray]:
        """The flat records by ascending id. Within `compute`, those of all ranks."""
        flat = dim_zero_cat(self.packed).cpu().numpy() if len(self.packed) else np.zeros(0)
        found, start = {}, 0
        while start < len(flat):
            end = start + 2 + int(flat[start + 1])
            found[int(flat[start])] = flat[start + 2 : end]
            start = end
        return dict(sorted(found.items()))


def as_results(values: Mapping[str, Any]) -> Results:
    """Curves and tables stay NumPy arrays: torchmetrics would make a number of a tensor of length 1."""
    return {name: value if value.ndim else torch.as_tensor(value) for name, value in values.items()}


def scalars(results: Results, split: str) -> dict[str, float]:
    """The single numbers among a metric's results, as `<split>/<name>`. Undefined ones are left out."""
    return {f"{split}/{name}": value.item() for name, value in results.items() if value.ndim == 0 and value.isfinite()}
