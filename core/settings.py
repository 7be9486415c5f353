"""Typed, range-checked groups of settings."""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from faintsight.core.errors import UserError, suggest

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


def refuse_unknown_keys(keys: Iterable[str], known: Collection[str], section: str) -> None:
    for key in keys:
        if key not in known:
            choices = suggest(key, known) if known else "It takes no keys."
            raise UserError(f"Nothing reads the key {f'{section}.{key}'.lstrip('.')}. {choices}")


def check_arguments(kind: Callable[..., Any], arguments: Collection[str], section: str) -> None:
    """Refuse the keys of a config section that a class does not take, and name one that it needs and lacks."""
    parameters = inspect.signature(kind).parameters.values()
    named = [own for own in parameters if own.kind not in (own.VAR_POSITIONAL, own.VAR_KEYWORD)]
    if not any(own.kind is own.VAR_KEYWORD for own in parameters):
        refuse_unknown_keys(arguments, [own.name for own in named], section)
    for own in named:
        if own.default is own.empty and own.name not in arguments:
            raise UserError(f"{getattr(kind, '__name__', kind)} needs {section}.{own.name}. Add it to its YAML file.")


class Settings(BaseModel):
    """One section of the config. Unknown keys and values out of range are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], section: str) -> Self:
        if cls.model_config["extra"] == "forbid":
            refuse_unknown_keys(values, cls.model_fields, section)
        with checking(section):
            return cls.model_validate(values)

    @classmethod
    def take(cls, values: Mapping[str, Any], section: str) -> tuple[Self, dict[str, Any]]:
        """Parse this class's own keys of a section that several parts read, and give the other keys too."""
        own = {key: value for key, value in values.items() if key in cls.model_fields}
        return cls.parse(own, section), {key: value for key, value in values.items() if key not in own}
