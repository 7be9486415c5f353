"""Typed, range-checked groups of settings."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from faintsight.core.errors import UserError

Fraction = Annotated[float, Field(ge=0, le=1)]
ProperFraction = Annotated[float, Field(ge=0, lt=1)]


@contextmanager
def checking(section: str) -> Iterator[None]:
    """Turn validation errors into messages that spell the key as it is typed in an override."""
    try:
        yield
    except ValidationError as error:
        problems: dict[str, str] = {}
        for problem in error.errors():
            key = ".".join(filter(None, [section, *map(str, problem["loc"][:1])]))
            given = "" if problem["type"].startswith("missing") else f"={problem['input']}"
            problems.setdefault(key, f"{key}{given} is not valid. {problem['msg']}.")
        raise UserError("\n".join(problems.values())) from error


class Settings(BaseModel):
    """One section of the config. Unknown keys and values out of range are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], section: str) -> Self:
        with checking(section):
            return cls.model_validate(values)
