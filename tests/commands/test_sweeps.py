import csv
import json
import shutil
import struct

import pytest

from faintsight.core import slots
from faintsight.reporting import wandb_logger
from tests.samples import run_process, scores

ODD_NAME = "<b>=odd_&"


def wandb_records(path):
    """The records of a `.wandb` file, which is a LevelDB log: 32 KiB blocks of pieces with 7-byte headers."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, place, pending = path.read_bytes(), 7, b""
    while place + 7 <= len(data):
        if (left := -place % 32768) and left < 7:
            place += left
            continue
        _, length, kind = struct.unpack_from("<IHB", data, place)
        pending += data[place + 7 : place + 7 + length]
        place += 7 + length
        if kind in (1, 4):
            yield Record.FromString(pending)
            pending = b""


@pytest.fixture(scope="module")
def sweep(tmp_path_factory, fog):
    folder = tmp_path_factory.mktemp("sweep") / ODD_NAME
    arguments = ["-m", *fog, "loss.lambda1=0.6,oops,1.2", "wandb.mode=offline", f"output={folder}"]
    return folder, arguments, run_process(*arguments, code=2)


@pytest.mark.xdist_group("sweep")
class TestSweepWithABadJob:
    def test_two_results_are_kept_and_the_third_is_named(self, sweep):
        folder, _, done = sweep
        assert "1 of 3 jobs failed:\n- loss.lambda1=oops" in done.stderr
        assert "Traceback" not in done.stdout + done.stderr
        rows = [
            row
            for row in csv.DictReader((folder / "report/report.csv").read_text().splitlines())
            if row["score"] == "test/map50"
        ]
        expected = {job.name.split("-")[1]: scores(job)["test/map50"] for job in folder.glob("lambda1-*")}
        assert {row["loss.lambda1"]: float(row["mean"]) for row in rows} == expected
        assert sorted(expected) == ["0.6", "1.2"]
        assert "".join(log.read_text() for log in folder.glob("logs/*")).count("Training the clear teacher") == 1

    def test_finished_jobs_are_skipped(self, sweep, cli):
        folder, arguments, _ = sweep
        before = {path: path.stat().st_mtime_ns for path in folder.glob("*/model.safetensors")}
        assert "2 are finished already" in cli(*arguments, "loss.lambda1=1.2,0.6").out
        assert {path: path.stat().st_mtime_ns for path in folder.glob("*/model.safetensors")} == before

    def test_wandb_holds_one_run_per_job_with_scores_pictures_and_weights(self, sweep):
        ids = set()
        for job in sweep[0].glob("lambda1-*"):
            (file,) = job.glob("wandb/offline-run-*/*.wandb")
            records = list(wandb_records(file))
            (run,) = (record.run for record in records if record.HasField("run"))
            ids.add(run.run_id)
            logged = {
                "/".join([item.key, *item.nested_key]).strip("/"): json.loads(item.value_json)
                for record in records
                for item in record.history.item
            }
            assert (run.run_group, logged["test/map50"]) == (ODD_NAME, scores(job)["test/map50"])
            assert "train/discriminator_accuracy" in logged
            assert (file.parent / "files" / logged["figures/pairs/path"]).stat().st_size > 10000
            assert [record.artifact.type for record in records if record.HasField("artifact")] == ["model"]
            copy = file.parent / "files/model.safetensors"  # It travels with the offline run.
            assert (copy.is_symlink(), copy.read_bytes()) == (False, (job / "model.safetensors").read_bytes())
            assert "model.safetensors" in [own.path for record in records for own in record.files.files]
        assert len(ids) == 2

    def test_the_report_reads_well_in_a_browser(self, sweep):
        from playwright.sync_api import sync_playwright

        if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
            pytest.skip("Chromium is not installed")
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 400, "height": 800})
            page.goto((sweep[0] / "report/report.html").as_uri())
            assert page.inner_text("h1") == f"Runs in {ODD_NAME}"
            assert page.locator("tbody td:first-child").all_inner_texts() == 2 * [
                "three-encoder (λ₁=0.6)",
                "three-encoder (λ₁=1.2)",
            ]
            assert set(page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")) == {True}
            assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")


def test_jobs_fill_the_visible_gpus(monkeypatch):
    monkeypatch.setattr(slots, "visible_gpus", lambda: ["2", "3", "5"])
    one, two = ({"trainer": {"accelerator": "auto", "devices": count}} for count in (1, 2))
    free = slots.Slots([one, two], None)
    assert [free.take(two, 0), free.take(two, 1), free.take(one, 1), free.take(one, 2)] == [
        ["2", "3"],
        None,
        ["5"],
        None,
    ]
    assert free.environment(["2", "3"])["CUDA_VISIBLE_DEVICES"] == "2,3"


def test_jobs_share_gpus_evenly_and_split_the_cores(monkeypatch):
    monkeypatch.setattr(slots, "visible_gpus", lambda: ["0", "1"])
    monkeypatch.setenv("FAINTSIGHT_CORES", "16")
    job = {"trainer": {"accelerator": "auto", "devices": 1}}
    free = slots.Slots([job] * 9, jobs_per_gpu=2)
    assert [free.take(job, running) for running in range(5)] == [["0"], ["1"], ["0"], ["1"], None]
    assert free.environment(["1"])["FAINTSIGHT_CORES"] == "4"


def test_a_wandb_failure_does_not_cost_the_run(cli, infrared, monkeypatch):
    monkeypatch.setattr(wandb_logger, "import_wandb", lambda: 1 / 0)
    assert "W&B failed" in cli(*infrared, "wandb.mode=offline", "output=run").out
    assert "test/iou" in scores("run")


def test_the_dashboard_is_written_to_files_when_offline(cli, tmp_path):
    cli("command=dashboard", "output=views")
    fog, infrared = ((tmp_path / f"views/{task}.json").read_text() for task in ("fog", "infrared"))
    assert all(key in fog for key in ("train/discriminator_accuracy", "lambda1", "figures/pairs", "ablation"))
    assert ("test/iou" in infrared, "lambda1" in infrared) == (True, False)
