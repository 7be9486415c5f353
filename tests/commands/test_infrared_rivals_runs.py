"""The infrared rivals from the command line: their recipes, SLS's warm-up, and MDvsFA's method."""

import csv
from pathlib import Path

import pytest
import torch
import yaml

from faintsight.models.weights import read_checkpoint
from tests.samples import TINY_INFRARED, same, scores, weights


@pytest.fixture
def tiny(infrared_root):
    shared = [override for override in TINY_INFRARED if not override.startswith("model.")]
    limits = [f"trainer.limit_{split}_batches={count}" for split, count in {"train": 2, "val": 0, "test": 1}.items()]
    return ["experiment=mfeu_folder", f"data.root={infrared_root}", "data.batch_size=2", *shared, *limits]


def config(cli, *overrides):
    return yaml.safe_load(cli(*overrides, "--cfg", "job", "--resolve").out)


@pytest.mark.parametrize("recipe", ["quick", "tuned"])
def test_a_rival_gets_mfeu_nets_data_budget_and_optimiser(cli, recipe):
    own, rival = (config(cli, "experiment=mfeu_sirst", f"recipe={recipe}", f"model={name}") for name in ("mfeu", "acm"))
    assert all(own[section] == rival[section] for section in ("data", "augment", "trainer", "optim"))


def test_the_paper_recipe_is_the_authors_unless_the_user_says_otherwise(cli):
    paper = ("experiment=mfeu_mfirst", "recipe=paper", "model=lpnet")
    cfg = config(cli, *paper)
    assert (cfg["trainer"]["max_epochs"], cfg["model"]["size"], cfg["loss"]["attention_weight"]) == (40, 120, 1)
    assert (cfg["optim"]["name"], cfg["optim"]["lr"], cfg["optim"]["ema"]) == ("adam", 0.001, 0)
    cfg = config(cli, *paper, "optim=sgd", "loss=sls", "trainer.max_steps=5")
    assert (cfg["optim"]["name"], cfg["trainer"]["max_epochs"], cfg["loss"]["warmup"]) == ("sgd", None, 0.015)


def test_sls_leaves_its_warm_up_on_mfeu_net(cli, tiny):
    sls = ("loss=sls", "loss.warmup=0.5", "trainer.log_every_n_steps=1")
    cli(*tiny, *sls, "model.widths=[4,4,4,4,8,8]", "output=run")
    rows = csv.DictReader(Path("run/history.csv").read_text().splitlines())
    assert [float(row["train/location"]) > 0 for row in rows] == [False, False, True]


def test_mdvsfa_counts_one_step_per_update_and_resumes_exactly(cli, tiny):
    constant = (*tiny, "model=mdvsfa", "model.width=8", "optim.final_lr=1", "optim.warmup=0", "optim.fixed_norm=0")
    cli(*constant, "output=whole")
    cli(*constant, "trainer.max_steps=2", "output=parts")
    early = read_checkpoint(Path("parts/checkpoints/last.ckpt"))["state_dict"]
    cli("resume=parts", "trainer.max_steps=3")
    last = read_checkpoint(Path("parts/checkpoints/last.ckpt"))
    assert (last["global_step"], last["optimizer_states"][1]["state"][0]["step"]) == (3, 3)
    assert not any(torch.equal(own, last["state_dict"][name]) for name, own in early.items() if own.ndim == 4)
    assert same(weights("whole"), weights("parts"))
    assert scores("whole") == scores("parts")
    assert "no two generators" in cli(*tiny, "model=acm", "method=mdvsfa", code=2).err
