"""The description that is stored with weights. It holds names and numbers only, never code."""

from collections.abc import Mapping
from typing import Any, Literal, Self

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
