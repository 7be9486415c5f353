"""The entry point: compose the config with Hydra, and run the command that it names."""

import os
import sys
from pathlib import Path

import hydra

import hydra_plugins
from faintsight.commands.wiring.arguments import explaining_hydra, prepared
from faintsight.commands.wiring.config import run_composed
from faintsight.commands.wiring.dispatch import telling_the_user

ROOT = Path(__file__).parents[1]


def main() -> None:
    # Hydra takes plugins from its own namespace only, and nothing of ours is installed outside `faintsight`.
    hydra_plugins.__path__ = [*{*hydra_plugins.__path__, str(ROOT / "hydra_plugins")}]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Errors then reach us, and are explained here.
    with telling_the_user():
        sys.argv[1:] = prepared(sys.argv[1:])
        with explaining_hydra(ROOT / "conf"):
            hydra.main(str(ROOT / "conf"), "config", "1.3")(run_composed)()
