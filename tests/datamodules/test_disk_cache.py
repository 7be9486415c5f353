import numpy as np
import pytest

from faintsight.datamodules.disk_cache import DiskCache
from faintsight.datamodules.manifest import reading_name

PIXELS = np.arange(400_000).astype(np.uint8)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("faintsight.datamodules.disk_cache.SPARED_SHARE", 0)
    return tmp_path / "faintsight" / "images"


def filled(*names):
    cache = DiskCache([(name, PIXELS.nbytes) for name in names], 1)
    return [cache.get(name, lambda: PIXELS) for name in names]


def test_another_process_reads_what_fits_the_bound_and_decodes_the_rest():
    filled("a", "b", "c")
    other = DiskCache([(name, PIXELS.nbytes) for name in "abc"], 1)
    assert [other.get(name, lambda: 0 * PIXELS).sum() for name in "abc"] == [PIXELS.sum(), PIXELS.sum(), 0]


def test_another_dataset_takes_only_the_room_that_it_needs(folder):
    filled("a", "b")
    filled("c")
    assert len(list(folder.iterdir())) == 2
    assert (folder / "c.npy").exists()


@pytest.mark.parametrize("kept", [0, 50, 1000])
def test_a_file_that_was_cut_short_is_written_again(folder, kept):
    filled("a")
    (folder / "a.npy").write_bytes((folder / "a.npy").read_bytes()[:kept])
    assert np.array_equal(filled("a")[0], PIXELS)
    assert np.array_equal(np.load(folder / "a.npy"), PIXELS)


def test_a_changed_image_or_setting_has_another_name(tmp_path):
    (image := tmp_path / "a.png").write_bytes(b"1")
    names = [reading_name(image), reading_name(image), reading_name(image, settings=True)]
    image.write_bytes(b"22")
    assert len({*names, reading_name(image)}) == 3
