"""Nested dicts of plain values, by dotted keys. OmegaConf would read `${` in a stored text as a reference."""

from collections.abc import Iterable, Mapping
from typing import Any

Values = dict[str, Any]


def within(key: str, sections: Iterable[str]) -> bool:
    return any(key == section or key.startswith(f"{section}.") for section in sections)


def lookup(values: Mapping[str, Any], key: str) -> Any:
    """The value or section at a dotted key; None where there is none."""
    head, _, rest = key.partition(".")
    found = values.get(head)
    return found if not rest else lookup(found, rest) if isinstance(found, dict) else None


def updated(values: Values, changes: Mapping[str, Any]) -> Values:
    """A copy with other values at these dotted keys."""
    for key, value in changes.items():
        head, _, rest = key.partition(".")
        values = values | {head: updated(values.get(head) or {}, {rest: value}) if rest else value}
    return values


def flattened(sections: Mapping[str, Any], prefix: str = "") -> Values:
    """All values by their dotted keys."""
    flat: Values = {}
    for key, value in sections.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat
