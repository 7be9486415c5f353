import csv
import json
import re
from pathlib import Path

import pytest
import torch

from faintsight.callbacks import progress
from faintsight.models.fog import transfer
from faintsight.models.weights import read_weights
from tests.samples import (
    ROOT,
    TINY_FOG,
    TINY_INFRARED,
    run_process,
    same,
    scores,
    weights,
    write_cityscapes,
    write_pairs,
)

UNSCORED = ("trainer.limit_test_batches=0", "trainer.limit_val_batches=0")


def test_the_run_folder_is_whole_and_the_network_has_learnt(infrared_run):
    expected = {
        "config.yaml",
        "environment.json",
        "history.csv",
        "model.safetensors",
        "checkpoints/last.ckpt",
        "figures/worst.png",
    }
    assert all((infrared_run / name).stat().st_size for name in expected)
    assert set(scores(infrared_run)) == {
        f"{split}/{name}" for split in ("val", "test") for name in ("iou", "niou", "pd", "fa", "f1", "false_per_frame")
    }
    assert scores(infrared_run)["test/iou"] > 0.8
    assert set(re.findall(r'src="(\w+):', (infrared_run / "report.html").read_text())) == {"data"}


@pytest.mark.parametrize("run", ["infrared_run", "fog_run"])
@pytest.mark.parametrize("file", ["", "checkpoints/last.ckpt"])
def test_another_process_gives_the_scores_that_the_run_printed(cli, request, run, file):
    folder = request.getfixturevalue(run)
    cli("command=test", f"checkpoint={folder / file}", "output=again")
    assert scores("again") == scores(folder, "test/")


def test_a_fog_run_is_tested_at_another_density(cli, fog_run):
    cli("command=test", f"checkpoint={fog_run}", "data.beta=0", "output=clear")
    assert scores("clear")["test/map50"] == scores(fog_run)["test/map50_at_beta_0"] != scores(fog_run)["test/map50"]


def test_trained_images_are_scored_only_on_request(cli, infrared_run, tmp_path):
    (tmp_path / "seen.txt").write_text("train0\ntrain1")
    (tmp_path / "other.txt").write_text("test0\ntest1")
    arguments = ("command=test", f"checkpoint={infrared_run}", "data.test_list=seen.txt", "data.train_list=other.txt")
    assert "trained on 2 of the 2 test images" in cli(*arguments, code=2).err
    cli(*arguments, "allow_trained_images=true", "output=seen")
    assert scores("seen")["test/iou"] > 0.8


def test_every_infrared_ablation_and_recipe_trains_another_model(cli, infrared):
    variants = [
        "ablation=none",
        "ablation=rsurd",
        "ablation=resnet",
        "ablation=no_attention",
        "recipe=paper",
        "recipe=tuned",
    ]
    for number, variant in enumerate(variants):
        cli(*infrared, variant, *UNSCORED, f"output={number}")
    assert len({weights(str(number))["heads.0.weight"].sum().item() for number in range(len(variants))}) == len(
        variants
    )


def test_every_fog_ablation_and_dial_trains_another_model_with_shared_teachers(cli, fog):
    variants = [f"ablation={name}" for name in ("none", "baseline", "kg", "se", "ta", "se_ta", "kg_ta", "kg_se")]
    variants += ["loss.lambda1=0.6", "loss.lambda2=0.6"]
    for number, variant in enumerate(variants):
        cli(*fog, variant, *UNSCORED, "teacher.store=store", f"output={number}")
    assert len(list(Path("store").iterdir())) == 2
    for number, variant in enumerate(
        ["teachers=joint", "teachers=algorithm1", "data.foggy_labels=false"], len(variants)
    ):
        cli(*fog, variant, *UNSCORED, "teacher.store=store", f"output={number}")
    assert len(list(Path("store").iterdir())) == 3  # Without foggy labels, the high teacher is another.
    assert len({weights(str(n))["encoder.backbone.layer1.0.conv1.weight"].numpy().tobytes() for n in range(13)}) == 13


def test_teachers_are_not_reused_for_another_seed_split_or_setting(cli, fog):
    for variant in ("seed=0", "seed=1", "data.val_fraction=0", "optim.lr=0.002"):
        assert (
            "Training the clear teacher"
            in cli(*fog, variant, "ablation=baseline", *UNSCORED, "teacher.store=store").out
        )


def test_already_foggy_images_train_without_guidance(cli, fog):
    assert "knowledge guidance and its teacher are off" in cli(*fog, "data.already_foggy=true", "output=run").out
    header = Path("run/history.csv").read_text().splitlines()[0]
    assert ("train/texture" in header, "train/guidance" in header) == (True, False)


def test_fine_tuning_takes_other_classes(cli, fog_run, tmp_path):
    write_cityscapes(tmp_path / "city")
    tiny = [override for override in TINY_FOG if not override.startswith("model.")]
    cli("experiment=fog_cityscapes", "data.root=city", f"checkpoint={fog_run}", *tiny, "optim.lr=1e-9", "output=tuned")
    card, state = read_weights(Path("tuned"))
    assert (len(card.classes), len(state["head.classes.0.1.bias"])) == (8, 8)
    assert set(card.trained_on) > set(read_weights(fog_run)[0].trained_on)
    torch.testing.assert_close(state["neck.smooth.0.0.weight"], weights(fog_run)["neck.smooth.0.0.weight"])


def test_a_config_repeats_its_run_with_any_number_of_workers(cli, infrared):
    cli(*infrared, "trainer.max_steps=7", *UNSCORED, "output=first")
    cli("repeat=first", "data.workers=2", "output=second")
    assert same(weights("first"), weights("second"))


def test_epochs_replace_a_recipes_steps_and_the_sanity_check_is_not_logged(cli, infrared):
    untimed = [override for override in infrared if "max_steps" not in override]
    cli(*untimed, "trainer.max_epochs=2", "trainer.num_sanity_val_steps=1", "output=run")
    rows = list(csv.DictReader(Path("run/history.csv").read_text().splitlines()))
    assert [row["step"] for row in rows if row["val/iou"]] == ["3", "6"]
    assert float(rows[-1]["speed/images_per_second"]) > 0


def test_a_long_recipe_on_a_cpu_names_the_quick_one(cli, infrared, monkeypatch):
    monkeypatch.setattr(progress, "ESTIMATE_AFTER_SECONDS", 0)
    monkeypatch.setattr(progress, "LONG_SECONDS", 0)
    assert re.search(
        r"recipe=paper will take about .* recipe=quick",
        cli(*infrared, "recipe=paper", "trainer.max_steps=4", *UNSCORED).out,
    )


def test_a_non_finite_term_is_named_and_the_last_good_checkpoint_stays(cli, fog, monkeypatch):
    factors, guidance = iter([1, 1]), transfer.guidance
    monkeypatch.setattr(transfer, "guidance", lambda *maps: guidance(*maps) * next(factors, float("nan")))
    assert "'guidance' became nan" in cli(*fog, "teachers=joint", "trainer.max_steps=6", "output=run", code=2).err
    checkpoint = torch.load("run/checkpoints/last.ckpt", weights_only=True)
    assert checkpoint["global_step"] == 2
    assert all(tensor.isfinite().all() for tensor in checkpoint["state_dict"].values())
    assert not Path("run/metrics.json").exists()


@pytest.mark.parametrize("name", ["mfeu_sirst", "mfeu_mfirst", "mfeu_irstd1k", "fog_coco"])
def test_real_benchmarks_train(cli, real_data, monkeypatch, name):
    monkeypatch.setenv("FAINTSIGHT_DATA", str(real_data))
    tiny = TINY_FOG if name.startswith("fog") else TINY_INFRARED
    cli(f"experiment={name}", *tiny, "trainer.limit_val_batches=1", "trainer.limit_test_batches=1", "output=run")
    images = json.loads(Path("run/run.json").read_text())["images"]
    assert images["test"] == {"mfeu_sirst": 86, "mfeu_mfirst": 100, "mfeu_irstd1k": 25, "fog_coco": 80}[name]


@pytest.mark.parametrize("experiment", sorted(path.stem for path in (ROOT / "conf/experiment").iterdir()))
@pytest.mark.parametrize("recipe", ["paper", "tuned", "quick"])
def test_every_experiment_resolves_with_every_recipe(cli, experiment, recipe):
    shown = cli(f"experiment={experiment}", f"recipe={recipe}", "--cfg", "job", "--resolve").out
    assert f"task: {'fog' if experiment.startswith('fog') else 'infrared'}" in shown
    assert len(re.findall(r"max_(?:steps|epochs): \d", shown)) == 1


def test_the_bare_command_runs_the_demo_into_runs(tmp_path):
    done = run_process("trainer.max_steps=2", "wandb.mode=disabled", *UNSCORED, cwd=tmp_path)
    (folder,) = (tmp_path / "runs").iterdir()
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]
    assert f"Files:  runs/{folder.name}" in done.stdout
    assert done.stderr == ""


def test_a_folder_without_splits_is_scored_whole_unless_it_was_trained_on(cli, infrared, infrared_run, tmp_path):
    write_pairs(tmp_path / "own", range(10), first_seed=500)
    assert "Scoring 10 images" in cli("command=test", f"checkpoint={infrared_run}", "data.root=own").out
    cli(*infrared, "data.root=own", "output=run")
    assert "Scoring 2 images" in cli("command=test", "checkpoint=run", "data.root=own", "output=again").out
    assert scores("again") == scores("run", "test/")
    assert len(Path("run/splits/test.txt").read_text().split()) == 2


def test_batchnorm_statistics_stop_moving_when_they_are_fixed(cli, infrared):
    cli(*infrared, "trainer.max_steps=10", "optim.fixed_norm=0.35", "trainer.check_val_every_n_epoch=1", "output=run")
    assert weights("run")["encoder.0.entry.1.num_batches_tracked"] == 7
