"""The report over many runs. Most run folders here are written by hand, so that their scores are known."""

import csv
import json
import re
import shutil
import tarfile
from pathlib import Path

import pytest
import yaml

from faintsight.commands import train
from faintsight.commands.report import find_runs
from faintsight.core.errors import UserError
from faintsight.core.nested import flattened
from faintsight.core.run_folder import RunFolder
from faintsight.reporting import plots
from faintsight.reporting.comparison import figures
from faintsight.reporting.comparison.published import published
from faintsight.reporting.comparison.rows import compare
from faintsight.reporting.comparison.tables import detail_table, journal_tables
from faintsight.reporting.document import Table
from faintsight.reporting.latex import escaped, latex
from tests.samples import ROOT, scores

USUAL = {
    "command": "train",
    "experiment": "mfeu_sirst",
    "task": "infrared",
    "recipe": "quick",
    "ablation": "none",
    "seed": 0,
    "sweep_folder": None,
    "checkpoint": None,
    "written": [],
    "model.name": "mfeu",
    "data.name": "sirst",
    "data.batch_size": 4,
    "augment.size": 128,
    "trainer.devices": 1,
    "trainer.accumulate_grad_batches": 1,
}
NEEDED = ("config.yaml", "run.json", "metrics.json", "report.html", "cost.json", "curves.csv", "examples.json")


@pytest.fixture
def write(tmp_path):
    """Write a finished run into `runs/`. In its settings, `__` stands for a dot."""

    def run(score, data="sirst", facts=(), cost=None, fa=1e-5, **changes):
        changes = {key.replace("__", "."): value for key, value in changes.items()}
        folder, config = RunFolder(tmp_path / f"runs/{len(list(tmp_path.glob('runs/*')))}"), {"given": [*changes]}
        for key, value in (USUAL | {"data.root": f"/data/{data}"} | changes).items():
            section, _, name = key.rpartition(".")
            (config.setdefault(section, {}) if section else config)[name] = value
        folder.write_config(config)
        fingerprints = {split: f"{data}-{split}" for split in ("train", "val", "test")}
        usual = {"images": {"train": 341, "test": 86}, "fingerprints": fingerprints, "updates": 3000, "ranks": 1}
        folder.add_facts(usual | dict(facts))
        if cost:
            (folder.path / "cost.json").write_text(json.dumps({"input": [256, 256], "device": "a CPU"} | cost))
        folder.report_file.touch()
        validation = {"val/iou": 1 - score} if config["command"] == "train" else {}
        folder.finish({"test/iou": score, "test/fa": fa} | validation)
        return folder.path

    return run


@pytest.fixture
def comparisons(tmp_path):
    return lambda: compare(find_runs(tmp_path / "runs"))


def columns(table):
    names = (f"{group} {name}".strip() for group, name in zip(table.group_names(), table.header, strict=True))
    return dict(zip(names, map(list, zip(*table.rows, strict=True)), strict=True))


def test_methods_are_rows_and_datasets_are_column_groups_with_the_best_in_bold(write, comparisons):
    cost = {"parameters": 1_234_000, "multiply_adds": 25_600_000_000}
    for seed, score in enumerate((0.6, 0.7, 0.8)):
        write(score, seed=seed, cost=cost | {"frames_per_second": 100 + seed})
    write(0.3, "irstd1k", data__batch_size=8)
    write(0.5, model__name="acm", fa=2e-6)
    write(0.4, "irstd1k", model__name="acm", data__batch_size=8, fa=3e-5)
    table, differences = journal_tables(comparisons())
    assert columns(table) == {
        "Method": ["ACM", "MFEU-Net"],
        "IRSTD-1k IoU": ["40.0", "30.0"],
        "IRSTD-1k Fa×10⁶": ["30.0", "10.0"],
        "SIRST IoU": ["50.0", "70.0 ± 10.0"],
        "SIRST Fa×10⁶": ["2.0", "10.0 ± 0.0"],
        "Params (M)": ["–", "1.23"],
        "MACs (G)": ["–", "25.6"],
        "FPS": ["–", "102"],
    }
    assert table.bold == {(0, 1), (1, 2), (1, 3), (0, 4)}
    assert all(words in table.note for words in ("updates: 3,000", "batch: 8 / 4", "256×256, on a CPU"))
    assert columns(differences)["seeds"] == ["1", "1 / 3"]
    assert r"MFEU-Net & 30.0 & \textbf{10.0} & \textbf{70.0}{\scriptsize$\pm$10.0} &" in latex(table)


def test_means_paired_intervals_and_ranks_of_ablations(write, comparisons):
    for seed, (full, plain) in enumerate(((0.42, 0.4), (0.54, 0.5), (0.66, 0.6))):
        write(full, seed=seed)
        write(plain, seed=seed, ablation="baseline")
    table = columns(detail_table(*comparisons()))
    assert table["Method"] == ["baseline", "full"]
    assert table["IoU"] == ["50.00 ± 10.00", "54.00 ± 12.00"]
    assert table["Δ IoU"] == ["baseline", "+4.00 [−0.97, +8.97]"]  # 4.303 × 2 / √3
    assert table["rank"] == ["1", "2"]  # by validation


def test_a_second_table_shows_what_differs_in_training_with_teachers_counted(write, comparisons):
    write(0.5, model__name="acm", model__pretrained=True, augment__size=480, augment__resize=True)
    write(0.6, teachers="frozen", facts={"updates": 1000, "teacher_updates": 2000})
    table, differences = journal_tables(comparisons())
    assert "updates: 3,000 (teachers counted)" in table.note
    assert columns(differences) == {
        "Method": ["ACM", "MFEU-Net"],
        "starting weights": ["pretrained", "random"],
        "input": ["resized to 480×480", "128×128 crops"],
        "updates": ["3,000", "3,000"],
        "of which teachers'": ["0", "2,000"],
    }


def test_cross_dataset_tests_form_one_table_also_after_the_runs_have_moved(write, tmp_path):
    for model, seed, home, away in (("mfeu", 0, 0.7, 0.2), ("mfeu", 1, 0.7, 0.4), ("acm", 0, 0.6, 0.1)):
        trained = write(home, seed=seed, model__name=model)
        write(away, "mfirst", command="test", checkpoint=str(trained), seed=seed, model__name=model)
    moved = (tmp_path / "runs").rename(tmp_path / "moved")
    across = next(table for table in journal_tables(compare(find_runs(moved))) if "Cross" in table.title)
    assert across.title == "Cross-dataset tests after training on SIRST"
    assert [columns(across)[name] for name in ("Method", "MFIRST IoU", "SIRST IoU")] == [
        ["ACM", "MFEU-Net"],
        ["10.0", "30.0 ± 14.1"],
        ["60.0", "70.0 ± 0.0"],
    ]


def test_seeds_from_machines_with_other_paths_share_a_row(write, comparisons):
    write(0.2, data__root="/scratch/copy", data__test_list="/scratch/test.txt", trainer__accelerator="gpu")
    write(0.4, seed=1, data__test_list="/data/test.txt")
    (table,) = journal_tables(comparisons())
    assert columns(table)["SIRST IoU"] == ["30.0 ± 14.1"]


def test_runs_on_other_images_are_never_averaged(write, comparisons):
    write(0.2)
    write(0.4, seed=1, facts={"fingerprints": {"train": "other", "test": "sirst-test"}})
    write(0.6, "irstd1k", seed=2, data__root="/elsewhere/sirst")
    write(0.8, seed=3, trainer__limit_test_batches=2)
    assert {own.title: [row.mean("test/iou") for row in own.rows] for own in comparisons()} == {
        "SIRST #irst: 86 test images": [0.6],
        "SIRST #sirs: 86 test images": [0.4, 0.2],
        "SIRST #sirs (trainer.limit_test_batches=2): a part of 86 test images": [0.8],
    }


def test_a_lambda_sweep_gets_a_plot_and_the_papers_value_as_baseline(write, comparisons):
    for value in (1.6, 0.6, 1.4):
        write(0.3, loss__lambda2=value)
    (comparison,) = comparisons()
    assert comparison.baseline.name == "MFEU-Net (λ₂=1.4)"
    assert [picture.name for picture in figures.plot_scores(comparison, "t")] == ["t_bars", "t_lambda2"]


def test_curves_are_averaged_over_seeds_and_overlaid_with_fa_on_a_log_axis(write, comparisons, monkeypatch):
    for model, seed, pd in (("mfeu", 0, 0.6), ("mfeu", 1, 0.8), ("acm", 0, 0.5)):
        curves = write(0.5, seed=seed, model__name=model) / "curves.csv"
        curves.write_text(f"threshold,fa,pd\n0.1,0.001,1\n0.9,0.00001,{pd}\n")
    monkeypatch.setattr(plots, "rendered", lambda figure, *_: figure.axes[0])
    (plot,) = figures.plot_curves(*comparisons(), "t", ["ACM", "MFEU-Net"])
    assert {line.get_label(): line.get_xydata().tolist() for line in plot.lines} == {
        "ACM": [[1e-3, 1], [1e-5, 0.5]],
        "MFEU-Net": [[1e-3, 1], [1e-5, 0.7]],
    }
    assert "log" in plot.get_xscale()


@pytest.mark.parametrize(
    ("overrides", "own_file", "ranks", "figure"),
    [
        (["seed=3", "data.workers=1"], None, 1, 0.671),
        (["ablation=rsurd"], {"seed": 2}, 1, 0.585),
        (["optim.lr=0.1"], None, 1, None),
        ([], {"optim": {"lr": 0.1}}, 1, None),
        (["recipe=quick"], None, 1, None),
        (["model=acm"], None, 1, None),
        (["trainer.devices=2"], None, 2, None),
    ],
)
def test_the_papers_figure_needs_the_papers_protocol(cli, write, monkeypatch, overrides, own_file, ranks, figure):
    folder = RunFolder(write(0.5, facts={"ranks": ranks}))
    monkeypatch.setattr(train, "run", lambda cfg: folder.write_config(cfg.values()))
    Path("own/experiment").mkdir(parents=True)
    content = yaml.safe_dump({"defaults": ["mfeu_sirst", "_self_"], **(own_file or {})})
    Path("own/experiment/mine.yaml").write_text(f"# @package _global_\n{content}")
    cli("--config-dir", "own", f"experiment={'mine' if own_file else 'mfeu_sirst'}", "recipe=paper", *overrides)
    assert published(*find_runs(folder.path)) == figure


@pytest.mark.parametrize(("experiment", "figure"), [("mfeu_sirst", 0.671), ("mine", None)])
def test_an_experiment_whose_changes_were_not_recorded_is_not_the_papers(write, experiment, figure):
    folder = RunFolder(write(0.5, recipe="paper", experiment=experiment))
    folder.write_config({key: value for key, value in folder.read_config().items() if key != "written"})
    assert published(*find_runs(folder.path)) == figure


def test_an_extended_run_counts_as_changed_by_its_user(cli, infrared):
    cli(*(key for key in infrared if "max_steps" not in key), "trainer.max_epochs=1", "output=run")
    cli("resume=run", "trainer.max_epochs=2")
    assert "trainer.max_epochs" in find_runs(Path("run"))[0].config.written


def test_users_text_stays_text(write, cli):
    name = r"=<i>a|b_$\input{c}%"
    write(0.1, model__name=name, data__root="/data/<script>&$\\x{$")
    cli("command=report", "runs=runs", "output=report")
    html, markdown, tex, table = (Path(f"report/report.{kind}").read_text() for kind in ("html", "md", "tex", "csv"))
    assert ("=&lt;i&gt;a" in html, "<i>" in html, "<script>" in html) == (True, False, False)
    assert r"=\<i\>a\|b\_\$\\input{c}%" in markdown
    assert r"=\textless{}i\textgreater{}a\textbar{}b\_\$\textbackslash{}input\{c\}\%" in tex
    assert {row["method"] for row in csv.DictReader(table.splitlines())} == {f"'{name}"}


def test_latex_holds_only_what_pdflatex_can_set_and_splits_long_tables():
    assert escaped("[é] λ₁ 雾 a-b --c") == r"{[}\'{e}{]} $\lambda$$_1$ {[}U+96FE{]} a-b {-}{-}c"
    assert latex(Table("t", ["name"], [["row"]] * 41)).count(r"\begin{table}") == 2


def test_a_run_without_its_facts_is_named(write):
    (facts := write(0.5) / "run.json").unlink()
    with pytest.raises(UserError, match=f"{facts} is missing"):
        find_runs(facts.parent)


def test_copies_without_weights_or_data_give_every_table_and_figure(cli, infrared_run, fog_run):
    for name, run in {"infrared": infrared_run, "fog": fog_run}.items():
        (copy := RunFolder(Path("runs", name))).path.mkdir(parents=True)
        for file in NEEDED:
            shutil.copy(run / file, copy.path)
        root = flattened(copy.read_config())["data.root"]
        copy.config_file.write_text(copy.config_file.read_text().replace(root, f"/another/machine/{name}"))
    cli("command=report", "runs=runs", "output=report")
    rows = {row["score"]: row for row in csv.DictReader(Path("report/report.csv").read_text().splitlines())}
    for key, run in {"test/iou": infrared_run, "test/map50": fog_run}.items():
        assert float(rows[key]["mean"]) == scores(run)[key]
        assert int(rows[key]["parameters"]) == json.loads((run / "cost.json").read_text())["parameters"]
    shared = ("bars", "precision_recall", "examples")
    names = {*(f"table1_{name}" for name in shared), *(f"table2_{name}" for name in (*shared, "roc", "pd_fa"))}
    for name in names:
        assert Path(f"report/figures/{name}.png").is_file()
        assert re.match(b"%PDF(?!.*/Type3)", Path(f"report/figures/{name}.pdf").read_bytes(), re.DOTALL)


def test_runs_of_version_1_are_reported(cli, tmp_path):
    with tarfile.open(ROOT / "tests/released/version_1.tar.xz") as archive:
        archive.extractall(tmp_path / "runs", filter="data")
    cli("command=report", "runs=runs", "output=report")
    text = Path("report/report.md").read_text()
    assert f"| MFEU-Net | {100 * scores('runs/infrared_finished')['test/iou']:.1f} |" in text
    assert f"| three-encoder | {100 * scores('runs/fog_finished')['test/map50']:.1f} |" in text
    assert Path("report/figures/table2_pd_fa.pdf").is_file()
