import multiprocessing
import os
import pickle
import threading
import time

import numpy as np
import pytest

from faintsight.core import images
from faintsight.datamodules import manifest
from faintsight.datamodules.cache import ImageCache
from faintsight.datamodules.fog.cityscapes import Cityscapes
from faintsight.datamodules.infrared.datamodule import InfraredDataModule
from faintsight.datamodules.manifest import Manifest
from tests.samples import frame, loaded, read_fog, read_infrared, save, write_cityscapes, write_pairs


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def decoded(monkeypatch):
    """The files that Pillow opens."""
    opened, real = [], images.Image.open
    monkeypatch.setattr(images.Image, "open", lambda path, **options: opened.append(path) or real(path, **options))
    return opened


def fingerprints(source):
    return [source.fingerprint(split) for split in source.splits]


@pytest.mark.parametrize("kind", ["infrared", "fog", "cityscapes"])
def test_a_second_start_decodes_nothing_and_gives_the_same(tmp_path, infrared_root, fog_root, decoded, kind):
    root = write_cityscapes(tmp_path / "city") if kind == "cityscapes" else None
    read = {
        "infrared": lambda: read_infrared(infrared_root),
        "fog": lambda: read_fog(fog_root),
        "cityscapes": lambda: read_fog(root, Cityscapes),
    }[kind]
    first = read()
    assert decoded
    decoded.clear()
    second = read()
    assert (decoded, fingerprints(second)) == ([], fingerprints(first))
    for _ in range(2):
        np.testing.assert_equal(loaded(second, 0), loaded(first, 0))
    assert len(decoded) == len(set(decoded)) > 0


def test_unlabelled_images_are_decoded_once(tmp_path, infrared_root, decoded):
    save(tmp_path / "more/a.png", frame(900)[0])
    for expected in (1, 1):
        data = InfraredDataModule(infrared_root, unlabelled=tmp_path / "more")
        data.setup()
        assert decoded.count(tmp_path / "more/a.png") == len(data.unlabelled) == expected


def test_a_replaced_file_is_read_again_even_with_its_old_size_and_time(tmp_path):
    root = write_pairs(tmp_path / "own", "abcde", masks="masks/{}.bmp")
    before, status = fingerprints(read_infrared(root)), (root / "masks/a.bmp").stat()
    time.sleep(0.02)  # File times are coarse.
    os.utime(save(root / "masks/a.bmp", frame(77)[1]), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert fingerprints(read_infrared(root)) != before


def test_a_damaged_or_unusable_cache_costs_only_time(infrared_root, cache, monkeypatch):
    expected = fingerprints(read_infrared(infrared_root))
    (file,) = cache.glob("faintsight/manifests/*.zlib")
    file.write_bytes(file.read_bytes()[:-9] + b"damaged!!")
    assert fingerprints(read_infrared(infrared_root)) == expected
    monkeypatch.setenv("XDG_CACHE_HOME", str(file))  # No folder can be made in a file.
    assert fingerprints(read_infrared(infrared_root)) == expected


def test_of_two_jobs_one_reads_and_shows_progress(infrared_root, monkeypatch):
    files, opened, told = [(path,) for path in infrared_root.glob("val/images/*")], [], []
    monkeypatch.setattr(manifest, "PROGRESS_SECONDS", 0.01)
    monkeypatch.setattr(manifest.log, "info", lambda text, *values: told.append(text % values))

    def job():
        with Manifest.cached(infrared_root) as own:
            own.read("slow", files, lambda path: time.sleep(0.05) or opened.append(path))

    jobs = [threading.Thread(target=job) for _ in range(2)]
    for step in ("start", "join"):
        for one in jobs:
            getattr(one, step)()
    assert len(opened) == len(files) == 3
    assert any("1 of 3" in line for line in told)


def test_what_one_loader_worker_decodes_serves_the_others():
    cache, pixels = ImageCache(1), frame(0)[0]
    cache.share([("a", pixels.shape, "uint8"), ("too large", (2000, 2000), "uint8")])
    worker = multiprocessing.get_context("fork").Process(target=cache.get, args=("a", lambda: pixels))
    worker.start()
    worker.join()
    assert np.array_equal(cache.get("a", lambda: 0 * pixels), pixels)
    assert [cache.get("too large", lambda n=n: np.array(n)) for n in (1, 2)] == [1, 2]
    assert not pickle.loads(pickle.dumps(cache)).get("a", lambda: 0 * pixels).any()
