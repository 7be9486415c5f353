import yaml

from faintsight.models import SHIPPED
from tests.samples import run_process, scores


def test_optuna_seeks_the_best_validation_score_through_our_launcher(infrared, tmp_path):
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "hydra.sweeper.sampler.seed=1"]
    space = ["optim.lr=tag(log,interval(1e-4,0.2))", "trainer.max_steps=50", "trainer.limit_test_batches=0"]
    run_process("-m", *infrared, *search, *space, "output=search", cwd=tmp_path)
    trials = {
        yaml.safe_load((path.parent / "config.yaml").read_text())["optim"]["lr"]: scores(path.parent)["val/iou"]
        for path in tmp_path.glob("search/*/metrics.json")
    }
    found = yaml.safe_load((tmp_path / "search/optimization_results.yaml").read_text())
    assert len(trials) == 2
    assert (
        found["best_value"] == trials[found["best_params"]["optim.lr"]] == max(trials.values()) > min(trials.values())
    )


def test_nothing_is_searched_on_the_test_split(cli, infrared):
    assert "objective=test/iou is not valid" in cli(*infrared, "objective=test/iou", code=2).err


def test_a_sweep_takes_the_shipped_model_beside_a_run(infrared_run, infrared_root, tmp_path):
    arguments = ["command=test", f"checkpoint=shipped,{infrared_run}", f"data.root={infrared_root}"]
    run_process("-m", *arguments, "output=both", cwd=tmp_path)
    configs = [yaml.safe_load(path.read_text()) for path in tmp_path.glob("both/*/config.yaml")]
    assert {config["checkpoint"] for config in configs} == {str(SHIPPED), str(infrared_run)}
    assert [scores(config["output"])["test/pd"] for config in configs] == [1, 1]


def test_a_sweep_runs_through_submitit_as_it_would_on_slurm(infrared, tmp_path):
    unscored = ["trainer.limit_val_batches=0", "trainer.limit_test_batches=1"]
    run_process("-m", *infrared, *unscored, "seed=4", "hydra/launcher=submitit_local", "output=jobs", cwd=tmp_path)
    (job,) = (path.parent for path in tmp_path.glob("jobs/*/metrics.json"))
    assert yaml.safe_load((job / "config.yaml").read_text())["seed"] == 4
    assert (tmp_path / "jobs/report/report.html").exists()
