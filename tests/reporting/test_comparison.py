from pathlib import Path

import pytest

from faintsight.reporting.comparison import Run, compare
from faintsight.reporting.comparison_views import figures, summary_table
from faintsight.reporting.document import Document, Table
from faintsight.reporting.formats import latex, markdown, write_page
from faintsight.reporting.published import published


def run(score, seed=0, test_set="a", given=("ablation",), **settings):
    usual = {
        "task": "fog",
        "data.root": "roads",
        "data.name": "cityscapes",
        "trainer.limit_test_batches": None,
        "recipe": "paper",
    }
    settings = usual | {"ablation": "none", "seed": seed} | settings
    scores = {"test/map50": score, "val/map50": 1 - score}
    return Run(
        Path("run"), settings, set(given), scores, {"train": 2965, "test": 492}, {"test": test_set, "train": "t"}
    )


def columns(runs):
    (comparison,) = compare(runs)
    table = summary_table(comparison)
    return dict(zip(table.header, map(list, zip(*table.rows, strict=True)), strict=True))


def test_means_paired_intervals_ranks_and_the_papers_figures():
    runs = [run(score, seed) for seed, score in enumerate((0.42, 0.54, 0.66))]
    runs += [
        run(score, seed, ablation="baseline", **{"model.fusion": False}) for seed, score in enumerate((0.4, 0.5, 0.6))
    ]
    table = columns(runs)
    assert list(table)[:2] == ["ablation", "seeds"]
    assert table["mAP50"] == ["0.5000 ± 0.1000", "0.5400 ± 0.1200"]
    assert table["Δ mAP50"] == ["baseline", "+0.0400 [-0.0097, +0.0897]"]  # 4.303 × 0.02 / √3
    assert table["rank"] == ["1", "2"]  # by validation
    assert table["paper's mAP50"] == ["0.3940", "0.4620"]


@pytest.mark.parametrize("change", [{"recipe": "quick"}, {"given": ["trainer.max_steps"]}, {"data.name": "coco"}])
def test_the_papers_figure_needs_the_papers_protocol(change):
    assert published(run(0.5, **change)) is None


def test_runs_on_other_test_sets_or_training_data_are_never_averaged():
    assert [each.rows[0].mean("test/map50") for each in compare([run(0.2), run(0.4, 1, test_set="b")])] == [0.2, 0.4]
    other = run(0.4, 1)._replace(fingerprints={"test": "a", "train": "u"})
    assert columns([run(0.2), other])["seeds"] == ["1", "1"]


def test_a_lambda_sweep_gets_a_plot_and_the_papers_value_as_baseline():
    (comparison,) = compare([run(0.3, given=["loss.lambda2"], **{"loss.lambda2": value}) for value in (1.6, 0.6, 1.4)])
    assert comparison.baseline.values == {"loss.lambda2": 1.4}
    assert [picture.name for picture in figures(comparison, 1)] == ["table1_bars", "table1_lambda2"]


def test_users_text_stays_text(tmp_path):
    table = Table("t", ["name"], [[r"<i>a|b_$\input{c}%"]])
    assert r"\<i\>a\|b\_\$\\input{c}%" in markdown(table)
    assert r"\textless{}i\textgreater{}a\textbar{}b\_\$\textbackslash{}input\{c\}\%" in latex(table)
    assert "&lt;i&gt;a" in write_page(Document("d", tables=[table]), tmp_path).read_text()
    (comparison,) = compare([run(0.1, ablation=r"$\bad{$"), run(0.2)])
    assert figures(comparison, 1)[0].png.startswith(b"\x89PNG")
