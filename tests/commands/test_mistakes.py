import os
import subprocess
import sys

import pytest

from tests.samples import ROOT, TINY_INFRARED, run_process, write_pairs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("experiment=mfeu_sirts", "Did you mean mfeu_sirst?"),
        ("experimnt=mfeu_sirst", "Did you mean experiment?"),
        ("recipe=quik", "Did you mean quick?"),
        ("ablation=resnt", "Did you mean resnet?"),
        ("command=predcit", "Did you mean predict?"),
        ("trainer.max_epoch=3", "Did you mean trainer.max_epochs?"),
        ("max_steps=3", "Did you mean trainer.max_steps?"),
        ("loss.lambda1=1", "belongs to method=three_encoder of the fog task"),
        ("ablation=kg", "is for the fog task"),
        ("mfeu_sirst", "Write key=value"),
        ("seed=0,1", "--multirun"),
        ("seed=one", "seed=one is not valid"),
        ("data.batch_size=0", "data.batch_size=0 is not valid"),
        ("model.widths=[4,4]", "model.widths=[4, 4] is not valid"),
        ("trainer.precision=8", "trainer.precision=8 is not valid"),
        ("trainer.max_steps=many", "trainer.max_steps=many is not valid"),
        ("trainer.devices=0", "trainer.devices=0 is not valid"),
        ("+trainer.nonsense=1", "nonsense"),
        ("experiment=fog_demo loss.lambda1=oops", "loss.lambda1=oops is not valid"),
        ("experiment=fog_demo teachers=frozn", "Did you mean frozen?"),
        ("experiment=fog_demo model.backbone=resnet1", "not a timm model"),
        ("experiment=fog_demo model.backbone=test_resnet model.pretrained=true", "model.pretrained=false"),
        ("experiment=mfeu_folder", "needs data.root=DIR"),
        ("experiment=fog_cityscapes data.root=absent", "gtFine_trainvaltest.zip"),
        ("command=test", "needs checkpoint=RUN"),
        ("command=test checkpoint=absent", "absent does not exist"),
        ("command=predict checkpoint=absent source=nothing", "names no image"),
        ("command=report runs=absent", "holds no finished run"),
        ("resume=absent", "is not a training run"),
    ],
)
def test_a_mistake_gets_a_short_message_and_leaves_nothing(cli, tmp_path, arguments, message):
    error = cli(*arguments.split(), code=2).err
    assert message in error
    assert len(error.splitlines()) <= 5
    assert not list(tmp_path.iterdir())


def test_nothing_is_written_over_a_run_or_into_a_dataset(cli, infrared, infrared_run, infrared_root):
    assert "already holds a run" in cli(*infrared, f"output={infrared_run}", code=2).err
    assert "already holds a run" in cli("-m", *infrared, "seed=0,1", f"output={infrared_run}", code=2).err
    assert "nothing is written into a dataset" in cli(*infrared, f"output={infrared_root}/run", code=2).err
    assert not (infrared_root / "run").exists()


def test_a_finished_run_is_left_alone_and_a_resume_keeps_its_settings(cli, infrared_run):
    before = (infrared_run / "model.safetensors").stat().st_mtime_ns
    assert "finished already" in cli(f"resume={infrared_run}").out
    assert "keeps its settings" in cli(f"resume={infrared_run}", "optim.lr=0.5", code=2).err
    assert (infrared_run / "model.safetensors").stat().st_mtime_ns == before


def test_check_reports_what_it_found_and_every_fault(cli, tmp_path):
    root = write_pairs(tmp_path / "my data [1], é", range(30))
    assert "No faults" in cli("command=check", "experiment=mfeu_folder", f"data.root={root}", "output=good").out
    assert (tmp_path / "good/figures/contact_sheet.png").exists()
    for index in range(12):
        (root / f"images/{index}.png").write_text("not an image")
    assert cli("command=check", "experiment=mfeu_folder", f"data.root={root}", code=2).err.count("cannot be read") == 12


def test_check_counts_boxes_by_class(cli, fog):
    found = cli("command=check", *fog).out
    assert all(word in found for word in ("COCO JSON", "car", "person", "sign", "No faults"))


@pytest.mark.parametrize("argument", ["--help", "sed=1"])
def test_help_and_typos_import_nothing_heavy(argument):
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", ROOT / "run.py", argument], capture_output=True, text=True, check=False
    ).stderr
    assert "hydra" in imports
    assert not {"torch", "numpy"} & {line.split()[-1] for line in imports.splitlines()}


def test_names_in_any_alphabet_survive_an_ascii_locale(tmp_path):
    write_pairs(tmp_path / "own", [f"雾 {index}" for index in range(6)])
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    run_process("experiment=mfeu_folder", "data.root=own", *TINY_INFRARED, "output=run", cwd=tmp_path, env=ascii_only)
    assert (tmp_path / "run/splits/test.txt").read_text(encoding="utf-8").startswith("雾")
