"""Which images `command=test` scores."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

from faintsight.core.errors import UserError
from faintsight.core.images import read_image
from faintsight.datamodules.fog.copying import FoggedCopy
from faintsight.datamodules.fog.datamodule import FogDataModule
from faintsight.datamodules.fog.folder import FogSettings
from faintsight.datamodules.held_out import read_test_split
from faintsight.datamodules.infrared.datamodule import InfraredDataModule
from faintsight.models import SHIPPED
from faintsight.models.weights import read_weights, save_weights
from tests.exports import write, yolo
from tests.samples import loaded, names, read_infrared, write_pairs


def trained(data):
    data.setup()
    return data.digests("train"), data.split_names()


@pytest.mark.parametrize("in_its_run", [True, False])
def test_a_fogged_copy_is_scored_on_the_test_images_and_fogged_once(tmp_path, in_its_run):
    hashes, recorded = trained(FogDataModule(write(tmp_path / "clear", yolo("{}", range(10)))))
    FoggedCopy(FogSettings(name="", root=tmp_path / "clear")).write(tmp_path / "copy")
    make = partial(FogDataModule, tmp_path / "copy")
    source = read_test_split(make, ["root"], hashes, recorded if in_its_run else None).main
    assert names(source) == {"test": recorded[""]["test"]} and len(recorded[""]["test"]) == 2
    assert np.array_equal(loaded(source, 0)[0], read_image(source.splits["test"][0].image))
    everything = read_test_split(partial(make, test_fraction=1), ["root", "test_fraction"], hashes, None)
    assert len(everything.digests("test") & hashes) == 7
    with pytest.raises(UserError, match="holds a fogged copy"):
        FoggedCopy(FogSettings(name="", root=tmp_path / "copy"))


def test_a_runs_own_lists_and_fractions_hold_for_its_own_data_alone(tmp_path):
    own, other = write_pairs(tmp_path / "own", range(10)), write_pairs(tmp_path / "other", range(10), first_seed=50)
    run = trained(InfraredDataModule(own, test_fraction=0.3))
    for root, count in ((own, 3), (other, 10)):
        data = read_test_split(partial(InfraredDataModule, root, test_fraction=0.3), ["root"], *run)
        assert data.counts() == {"test": count}


def test_one_trained_image_in_a_folder_is_named(cli, tmp_path):
    first = read_infrared(write_pairs(tmp_path / "data", range(20))).splits["train"][0]
    card, state = read_weights(SHIPPED)
    save_weights(Path("model.safetensors"), card.with_trained_images([first.digest]), state)
    refusal = cli("command=test", "checkpoint=model.safetensors", "data.root=data", code=2).err
    assert f"1 of the 20 test images, such as {first.image}" in refusal
