"""How the project tells users about their mistakes, and about what it did on their behalf."""

import difflib
import logging
from collections.abc import Iterable, Sequence

log = logging.getLogger("faintsight")

SHOWN_FAULTS = 8
SHOWN_CHOICES = 40


class UserError(Exception):
    """A fault that the user can mend. The message names the file, the cause and the fix."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Sentences that offer the valid name nearest to a mistyped one, and list all unless they are very many."""
    names = sorted(known)
    nearest = [f"Did you mean {match}?" for match in difflib.get_close_matches(name, names, n=1)]
    choices = f"Choose from: {', '.join(names[:SHOWN_CHOICES])}{', ...' if len(names) > SHOWN_CHOICES else '.'}"
    return " ".join(nearest if nearest and len(names) > SHOWN_CHOICES else [*nearest, choices])


class DataFaults(UserError):
    """Many faults at once, so that they can be mended in one go."""

    def __init__(self, faults: Sequence[str]) -> None:
        self.faults = list(dict.fromkeys(faults))

    def __str__(self) -> str:
        if len(self.faults) == 1:
            return self.faults[0]
        lines = [f"{len(self.faults)} faults:", *(f"- {fault}" for fault in self.faults[:SHOWN_FAULTS])]
        if len(self.faults) > SHOWN_FAULTS:
            lines.append(f"... and {len(self.faults) - SHOWN_FAULTS} more. command=check lists them all.")
        return "\n".join(lines)


def some(names: Sequence[object]) -> str:
    """The first few of many names, for a notice."""
    return ", ".join(map(str, names[:3])) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
