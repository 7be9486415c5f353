"""The description that is stored with weights. It holds names and numbers only, never code."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from faintsight.core.errors import UserError
from faintsight.core.settings import Settings

FORMAT_VERSION = 1


class Card(Settings):
    format_version: int = FORMAT_VERSION
    task: Literal["infrared", "fog"]
    network: str  # a name from the registry
    arguments: dict[str, Any]  # of the network's constructor
    inference: dict[str, Any]  # pre- and post-processing
    classes: list[str] = []
    class_ids: list[int] = []  # the `category_id` of each class in COCO-style files
    trained_on: list[str] = []  # `pixel_hash` of every training image

    def with_inference(self, changes: Mapping[str, Any]) -> Self:
        return self.model_copy(update={"inference": {**self.inference, **changes}})

    def with_trained_images(self, digests: Iterable[str]) -> Self:
        return self.model_copy(update={"trained_on": sorted({*self.trained_on, *digests})})

    def refuse_another(self, path: Path, task: str | None, network: str | None) -> None:
        """Weights decide the task and the network, so a user's other choice cannot hold. None is no choice."""
        if task not in (None, self.task):
            raise UserError(f"{path} is a model of the {self.task} task. Choose an experiment of that task.")
        if network not in (None, self.network):
            raise UserError(f"{path} holds model={self.network}, not {network}. Leave out model= or checkpoint=.")
