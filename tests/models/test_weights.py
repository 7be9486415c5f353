import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from faintsight.models import UserError, load
from faintsight.models.weights import read_weights, save_weights
from tests.samples import ROOT, same, weights


def test_a_checkpoint_gives_the_averaged_weights(infrared_run):
    checkpoint = infrared_run / "checkpoints/last.ckpt"
    assert same(weights(checkpoint), weights(infrared_run))
    raw = torch.load(checkpoint, weights_only=True)["state_dict"]
    assert not torch.equal(raw["predictor.graph.network.heads.0.weight"], weights(infrared_run)["heads.0.weight"])


def test_only_the_student_is_saved(fog_run):
    card, state = read_weights(fog_run)
    assert {name.partition(".")[0] for name in state} == {"encoder", "neck", "head"}
    assert (card.classes, card.inference["size"], len(card.trained_on)) == (["car", "person", "sign"], 160, 8)


def test_the_library_needs_neither_lightning_nor_hydra(infrared_run, infrared_root):
    program = (
        "import sys; from faintsight.models import load; found = load(sys.argv[1])(sys.argv[2]);"
        "print(found.mask.shape, {'pytorch_lightning', 'hydra', 'omegaconf'} & set(sys.modules))"
    )
    arguments = [sys.executable, "-c", program, infrared_run, infrared_root / "test/images/test0.png"]
    assert subprocess.check_output(arguments, cwd=ROOT, text=True).strip() == "(64, 80) set()"


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"faintsight": Payload()}, tmp_path / "a.ckpt")
    with pytest.raises(UserError, match="more than tensors"):
        load(tmp_path / "a.ckpt")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("change", "message"), [({"network": "os:system"}, "No network"), ({"format_version": 99}, "newer")]
)
def test_a_card_must_be_known(tmp_path, infrared_run, change, message):
    card, state = read_weights(infrared_run)
    save_weights(tmp_path / "a.safetensors", card.model_copy(update=change), state)
    with pytest.raises(UserError, match=message):
        load(tmp_path / "a.safetensors")


@pytest.mark.parametrize("suffix", ["safetensors", "ckpt", "onnx"])
def test_a_damaged_file_is_named(tmp_path, suffix):
    (tmp_path / f"a.{suffix}").write_bytes(b"half a file")
    with pytest.raises(UserError, match=f"a.{suffix}"):
        load(tmp_path / f"a.{suffix}")


def test_an_array_of_another_shape_is_refused(infrared_run):
    with pytest.raises(UserError, match="shape"):
        load(infrared_run)(np.zeros((3, 64, 64)))
