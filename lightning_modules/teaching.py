"""The config's `teacher` section, for methods whose teacher is trained already."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from faintsight.core.settings import Settings, refuse_unknown_keys


class TrainedTeacher(Settings):
    checkpoint: Path | None = None

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        refuse_unknown_keys(["teachers"] if config["teachers"] else [], [], "")
        return cls.parse(config["teacher"], "teacher")
