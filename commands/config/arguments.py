"""Between what users type and what Hydra takes, and back for its errors."""

import difflib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import OmegaConfBaseException

from faintsight.commands.config.compose import CONF, PATH_KEYS
from faintsight.core.addresses import conceal, is_url, redacted
from faintsight.core.errors import UserError, suggest
from faintsight.core.nested import flattened
from faintsight.models import weights_path

FOLDER_EXPERIMENTS = {"infrared": "mfeu_folder", "fog": "fog_folder"}


def quoted(text: object) -> str:
    """An override's value that Hydra takes as this very text."""
    return QuotedString(str(text).replace("${", r"\${"), Quote.single).with_quotes()


def _implied(given: dict[str, str]) -> dict[str, str]:
    """The choices that a command's files tell, so that users need not name an experiment or a model."""
    if given.get("command") == "fog" or given.get("truth", "").lower().endswith(".json"):
        return {"experiment": FOLDER_EXPERIMENTS["fog"]}
    key = next((key for key in ("resume", "repeat", "checkpoint") if key in given), None)
    if not key or (given.get("command", "train") not in ("train", "test", "check") and "model" not in given):
        return {}
    from faintsight.commands.config.stored import stored_config

    path = weights_path(given[key] if Path(given[key]).exists() else given[key].split(",")[0])
    if stored := stored_config(path):
        task, network = stored["task"], stored["model"]["name"]
    elif key == "checkpoint":
        from faintsight.models.weights import read_card

        task, network = (card := read_card(path)).task, card.network
    else:
        return {}
    own_experiment = given.get("experiment", FOLDER_EXPERIMENTS[task]) not in _options("experiment")
    model = {"model": network} if network in _options("model") else {} if "model" in given else {"method": "supervised"}
    return {"experiment": FOLDER_EXPERIMENTS[task]} | ({} if own_experiment else model)


def _options(group: str) -> list[str]:
    return [path.stem for path in (CONF / group).glob("*.yaml")]


def prepared(arguments: list[str]) -> list[str]:
    """The arguments with paths quoted, whatever they hold, and with the choices that they imply."""
    sweeping = any(argument in ("-m", "--multirun") or argument.startswith("sweep=") for argument in arguments)
    result, given = [], {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if key.lstrip("+") == "source" and is_url(url := value.strip("'\"")):
            value = quoted(conceal(url))  # Hydra prints and stores its overrides, so it never gets the password.
        if equals and value != "null":
            given[key] = value.strip("'\"")
        several = sweeping and key != "output" and "," in value and not Path(value).exists()
        literal = value in ("", "null", "true", "false") or value.startswith(("'", '"', "${"))
        if key in PATH_KEYS and not literal:
            value = ",".join(map(quoted, value.split(",") if several else [value]))
        result.append(key + equals + value)
    if implied := {key: value for key, value in _implied(given).items() if key not in given}:
        first = next(index for index, argument in enumerate(result) if "=" in argument and not argument.startswith("-"))
        result[first:first] = [*(f"{key}={value}" for key, value in implied.items()), f"+implied=[{','.join(implied)}]"]
    if given.get("hydra/sweeper") == "optuna":  # It would minimise the score.
        result.insert(result.index("hydra/sweeper=optuna"), "hydra/for_sweeper=optuna")
    return result


def _known_keys() -> dict[str, str]:
    """Every built-in key, with the choice that brings it where only one does."""
    keys = {folder.name: "" for folder in CONF.iterdir() if folder.is_dir()}
    for pattern in ("model/*", "recipe/for_model/*", "loss/*", "method/*", "task/keys/*", "config"):
        for path in CONF.glob(f"{pattern}.yaml"):
            owner = {"keys": f"the {path.stem} task", "method": f"method={path.stem}", "loss": f"loss={path.stem}"}
            content = yaml.load(path.read_bytes(), yaml.CBaseLoader)
            task = (
                f" of the {content['made_for'][path.parent.name]} task"
                if path.parent.name in content.get("made_for", ())
                else ""
            )
            for key in flattened(content):
                keys[key] = owner[path.parent.name] + task if path.parent.name in owner else ""
    return keys


def _explain(error: Exception) -> str:
    text = str(error)
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        return f"There is no {group}={name}. {suggest(name, error.options or _options(group))}"
    if unknown := re.search(r"Could not override '([^']+)'", text):
        key, known = unknown[1], _known_keys()
        section = key.rpartition(".")[0]
        if key in known:
            owner = f"It belongs to {known[key]}." if known[key] else "--cfg job lists theirs."
            return f"{key} is not a key of this experiment, model and recipe. {owner}"
        same_ending = [other for other in known if other.endswith(f".{key}")]
        nearest = same_ending or difflib.get_close_matches(key, known, n=1)
        beside = sorted(other.rpartition(".")[2] for other in known if section and other.startswith(f"{section}."))
        hints = [
            f"Did you mean {nearest[0]}?" if nearest else "",
            f"{section} has: {', '.join(beside)}." if beside else "--cfg job lists the keys.",
            f"For another Trainer argument, write +{key}=..." if section == "trainer" else "",
        ]
        return " ".join(filter(None, [f"There is no key {key}.", *hints]))
    if isinstance(error, OverrideParseException):
        return f"""Cannot read the argument {error.override}. Write key=value, and quote odd values: "key='a b'"."""
    return "\n".join(text.splitlines()[:5])


@contextmanager
def explaining_hydra() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(re.sub(r"\S+://\S+", lambda url: redacted(url[0]), _explain(error))) from error
