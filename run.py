"""Faintsight's command line. `python run.py --help` lists what it does."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT))


def main() -> None:
    import hydra

    from commands.wiring.arguments import explaining_hydra, prepared
    from commands.wiring.config import run_composed
    from commands.wiring.dispatch import telling_the_user

    os.environ["HYDRA_FULL_ERROR"] = "1"  # Errors then reach us, and are explained here.
    with telling_the_user():
        sys.argv[1:] = prepared(sys.argv[1:])
        with explaining_hydra(ROOT / "conf"):
            hydra.main(str(ROOT / "conf"), "config", "1.3")(run_composed)()


if __name__ == "__main__":
    main()
