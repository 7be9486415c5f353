"""The entry point: compose the config with Hydra, and run the command that it names."""

import argparse
import importlib
import os
import signal
import sys

import hydra
from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig

import hydra_plugins
from faintsight.commands.config.arguments import explaining_hydra, prepared
from faintsight.commands.config.compose import CONF, resolved
from faintsight.core.errors import UserError, suggest
from faintsight.core.nested import Values
from faintsight.core.terminal import telling_the_user

COMMANDS = ("train", "test", "predict", "calibrate", "score", "check", "export", "fog", "report", "dashboard")


def execute(values: Values) -> None:
    """Run a command. Only its own module is imported, which keeps the light ones quick."""
    with telling_the_user():
        if values["command"] not in COMMANDS:
            raise UserError(f"There is no command={values['command']}. {suggest(str(values['command']), COMMANDS)}")
        command = importlib.import_module(f"faintsight.commands.{values['command']}")
        command.run(command.Config.from_values(values))


def run_composed(composed: DictConfig) -> None:
    values = resolved(composed, GlobalHydra.instance().config_loader())
    try:
        execute(values)
    except SystemExit as stop:
        # Hydra's own launchers go on after an exception, but not after an exit.
        # A job that submitit (-1) or Slurm (SIGTERM) stops in order to requeue it has not failed.
        if values["sweep_folder"] and stop.code not in (0, None, -1, 128 + signal.SIGTERM):
            raise UserError(f"The job in {values['output']} failed.") from None
        raise


def main() -> None:
    # Hydra takes plugins from its own namespace only, and nothing of ours is installed outside `faintsight`.
    hydra_plugins.__path__ = [*{*hydra_plugins.__path__, str(CONF.parent / "hydra_plugins")}]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Errors then reach us, and are explained here.
    with telling_the_user():
        if {"-h", "--help"}.intersection(sys.argv):  # Hydra would first list every config group, which is slow.
            print((CONF / "help.txt").read_text(encoding="utf-8"), end="")
            return
        sys.argv[1:] = prepared(sys.argv[1:])
        # argparse refuses a help text of Hydra 1.3 that is no string. That help is never shown.
        argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
        with explaining_hydra():
            hydra.main(str(CONF), "config", "1.3")(run_composed)()
