"""Which images of a dataset to score trained weights on."""

import logging
from collections.abc import Callable, Collection, Mapping
from typing import Any

from faintsight.core.errors import UserError, log
from faintsight.datamodules.base import BaseDataModule
from faintsight.datamodules.source import Source
from faintsight.datamodules.splits import SplitSettings

Names = Mapping[str, Mapping[str, list[str]]]  # as `split_names` gives them
_CHOOSE_A_PART = {"test_list", "test_fraction", "split_seed"}


def _probe(data: BaseDataModule, wanted: list[str], recorded: Names | None = None) -> Source[Any] | None:
    """The main source, read in silence; None if it cannot be read that way."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        data.main.read(wanted, (recorded or {}).get(""))
    except UserError:
        return None
    finally:
        log.setLevel(level)
    return data.main


def read_test_split(
    make: Callable[..., BaseDataModule], chosen: Collection[str], trained_on: Collection[str], recorded: Names | None
) -> BaseDataModule:
    """The part that the user asks for; else the test split of the weights' own data, wherever that now lies; else the
    test split that the dataset states; else all of it.

    Args:
        make: gives an unread DataModule, with its arguments as changes to the run's `data` keys.
        chosen: the keys of SplitSettings that the user sets now.
        trained_on: the pixel hashes that the weights store.
        recorded: the run's splits, if the weights lie in their run.
    """
    trained, fields = set(trained_on), SplitSettings.model_fields

    def read(names: Names | None = None, /, **changes: Any) -> BaseDataModule:
        data = make(**changes)
        data.read(["test"], names)
        return data

    def was_trained_on(names: Names | None) -> bool:
        source = _probe(make(cache_mb=0), ["train"], names) if trained else None
        return source is not None and all(record.digests & trained for record in source.splits["train"])

    if "root" not in chosen:
        return read(None if chosen else recorded)
    inherited = {key: field.default for key, field in fields.items() if key not in chosen}  # They describe other data.
    if _CHOOSE_A_PART.intersection(chosen):
        return read(**{key: value for key, value in inherited.items() if key != "split_seed"})
    stated, settings = _probe(make(**inherited), []), make().main.settings
    undivided = stated is not None and "test" in stated.drawn
    if (undivided or settings.test_list or settings.test_fraction) and was_trained_on(recorded):
        log.info(
            "%s holds the images that these weights were trained on, so only their test split is scored.", settings.root
        )
        return read(recorded and {"": recorded[""]})
    return read(**inherited | ({"test_fraction": 1} if undivided else {}))


def refuse_trained_images(trained_on: Collection[str], data: BaseDataModule) -> None:
    trained = set(trained_on)
    seen = [record for source in data.sources.values() for record in source.splits["test"] if record.digests & trained]
    if seen:
        raise UserError(
            f"These weights were trained on {len(seen)} of the {data.counts()['test']} test images, such as "
            f"{seen[0].image}.\n"
            "Score them on other images, or set allow_trained_images=true to get the inflated figures."
        )
