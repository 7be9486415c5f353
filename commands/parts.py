"""Making the parts that a config names by their import path."""

import inspect
import pkgutil
import sys
from pathlib import Path
from typing import Any

from hydra.utils import instantiate

from faintsight.core.errors import UserError
from faintsight.core.nested import Values
from faintsight.core.settings import check_arguments, checking


def imported(path: str, key: str) -> Any:
    """What an import path names. A user's modules may lie in the current folder."""
    if not path.startswith("faintsight.") and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"{key}={path} cannot be imported ({error}). Install it, or add its folder to PYTHONPATH."
        ) from error


def part_class(section: Values, key: str, base: type | None = None) -> Any:
    """The class that a section's `_target_` names."""
    if "_target_" not in section:
        raise UserError(
            f"Nothing reads the key {key}.{next(iter(section), '')}: {key} has no _target_ that names a class."
        )
    kind = imported(str(section["_target_"]), f"{key}._target_")
    if not callable(kind) or (base and isinstance(kind, type) and not issubclass(kind, base)):
        wanted = f"a subclass of {base.__module__}.{base.__name__}" if base else "a class"
        raise UserError(f"{key}._target_={section['_target_']} does not fit. Name {wanted}.")
    return kind


def arguments_of(section: Values) -> Values:
    """A section's other keys. Hydra builds the parts nested in them."""

    def built(value: Any) -> Any:
        if isinstance(value, dict) and "_target_" in value:
            return instantiate(_without_references(value), _convert_="all")
        if isinstance(value, dict):
            return {key: built(inner) for key, inner in value.items()}
        return [built(inner) for inner in value] if isinstance(value, list) else value

    return {key: built(value) for key, value in section.items() if key != "_target_"}


def _without_references(section: Values) -> Values:
    """Values are resolved already. A `${` that is left comes from a stored config, and must not be resolved."""
    if "${" in repr(section):
        raise UserError(f"The arguments of {section['_target_']} hold a reference, '${{'. Write out its value.")
    return section


def make_part(section: Values, key: str, base: type | None = None, offered: Values | None = None, **given: Any) -> Any:
    """Call a section's class with its keys and `given`, and with those of `offered` that it takes and lacks."""
    kind = part_class(section, key, base)
    taken = inspect.signature(kind).parameters
    arguments = (
        {name: value for name, value in (offered or {}).items() if name in taken} | arguments_of(section) | given
    )
    check_arguments(kind, arguments, key)
    try:
        with checking(key):
            return kind(**arguments)
    except Exception as error:
        if isinstance(error, TypeError | ValueError) or type(error).__name__ == "MisconfigurationException":
            raise UserError(f"{kind.__name__} refuses the keys of {key}: {error}") from error
        raise


def listed_parts(section: Values, group: str) -> dict[str, Values]:
    """The parts of a group that can hold several: its named entries, or the section itself if it names a class."""
    named = {key: value for key, value in section.items() if isinstance(value, dict) and "_target_" in value}
    rest = {
        key: value
        for key, value in section.items()
        if key not in named and (value is not None or "_target_" in section)
    }
    if rest and "_target_" not in rest:
        raise UserError(
            f"Nothing reads the key {group}.{next(iter(rest))}. An entry of {group} is a name with a _target_ below it."
        )
    return {f"{group}.{name}": part for name, part in named.items()} | ({group: rest} if rest else {})
