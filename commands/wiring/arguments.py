"""Between what users type and what Hydra takes, and back for its errors."""

import difflib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import OmegaConfBaseException

from faintsight.commands.wiring.config import PATH_KEYS
from faintsight.commands.wiring.stored import stored_config
from faintsight.core.errors import UserError, suggest
from faintsight.core.files import flattened, read_yaml
from faintsight.models import SHIPPED

FOLDER_EXPERIMENTS = {"infrared": "mfeu_folder", "fog": "fog_folder"}


def quoted(text: object) -> str:
    """An override's value that Hydra takes as this very text."""
    return QuotedString(str(text).replace("${", r"\${"), Quote.single).with_quotes()


def _task_of(given: dict[str, str]) -> str | None:
    """The task that a command's files tell, so that users need not name an experiment."""
    if given.get("command") == "fog" or given.get("truth", "").lower().endswith(".json"):
        return "fog"
    if given.get("command", "train") not in ("train", "test", "check"):
        return None
    for key in ("resume", "repeat", "checkpoint"):
        if key in given:
            path = Path(given[key] if Path(given[key]).exists() else given[key].split(",")[0]).expanduser()
            if stored := stored_config(path):
                return str(stored["task"])
            if key == "checkpoint":
                from faintsight.models.weights import read_card

                return read_card(path).task
    return None


def prepared(arguments: list[str]) -> list[str]:
    """The arguments with paths quoted, whatever they hold, and with the experiment that they imply."""
    sweeping = any(argument in ("-m", "--multirun") or argument.startswith("sweep=") for argument in arguments)
    result, given = [], {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if argument == "checkpoint=shipped" and not Path(value).exists():
            value = str(SHIPPED)
        if equals and value != "null":
            given[key] = value.strip("'\"")
        several = sweeping and key != "output" and "," in value and not Path(value).exists()
        plain = value in ("", "null", "true", "false") or value.startswith(("'", '"', "${"))
        if key in PATH_KEYS and not plain:
            value = ",".join(map(quoted, value.split(",") if several else [value]))
        result.append(key + equals + value)
    if "experiment" not in given and (task := _task_of(given)):
        first = next(index for index, argument in enumerate(result) if "=" in argument and not argument.startswith("-"))
        result[first:first] = [f"experiment={FOLDER_EXPERIMENTS[task]}", "+implied=true"]
    return result


def _known_keys(conf: Path) -> dict[str, set[str]]:
    """Every key of the config tree, with the tasks that have it."""
    keys: dict[str, set[str]] = {folder.name: set() for folder in conf.iterdir() if folder.is_dir()}
    for path in (conf / "config.yaml", *conf.glob("task/*"), *conf.glob("model/*"), *conf.glob("recipe/for_*/*")):
        content: Any = read_yaml(path)
        task = content.get("task") or content.get("made_for", {}).get("model")
        for key in flattened(content):
            keys.setdefault(key, set()).update([task] if task else [])
    return keys


def _explain(error: Exception, conf: Path) -> str:
    text = str(error)
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        if group.startswith("recipe/"):
            group, name = "recipe", name.partition("_")[2]
        names = [path.stem for path in (conf / group).glob("*.yaml")] or error.options or []
        return f"There is no {group}={name}. {suggest(name, names)}"
    if unknown := re.search(r"Could not override '([^']+)'", text):
        key, known = unknown[1], _known_keys(conf)
        if key in known:
            owner = f" It belongs to the {min(known[key])} task." if known[key] and not key.startswith("model.") else ""
            return f"{key} is not a key of this experiment, model and recipe.{owner or ' --cfg job lists theirs.'}"
        same_ending = [other for other in known if other.endswith(f".{key}")]
        nearest = same_ending or difflib.get_close_matches(key, known, n=1)
        hint = f"Did you mean {nearest[0]}?" if nearest else "--cfg job lists the keys."
        return f"There is no key {key}. {hint}" + (
            f" For another Trainer argument, write +{key}=..." if key.startswith("trainer.") else ""
        )
    if isinstance(error, OverrideParseException):
        return f"""Cannot read the argument {error.override}. Write key=value, and quote odd values: "key='a b'"."""
    return "\n".join(text.splitlines()[:5])


@contextmanager
def explaining_hydra(conf: Path) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(_explain(error, conf)) from error
