"""Faintsight's command line. `python run.py --help` lists what it does."""

import sys
from pathlib import Path
from types import ModuleType

if not __package__:
    # Run as a script, this folder is the package `faintsight`, whatever is installed. It leaves the import path,
    # where its `models` would hide the user's.
    ROOT = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != ROOT]
    sys.modules.setdefault("faintsight", ModuleType("faintsight")).__path__ = [str(ROOT)]

from faintsight.commands.main import main

if __name__ == "__main__":
    main()
