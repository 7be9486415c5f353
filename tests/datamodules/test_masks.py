"""What masks mean, in training and in `score`; and frames in colour, with holes, or in stacks."""

import base64
import io

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from faintsight.core.batches import RequiredViews
from faintsight.core.errors import UserError
from faintsight.core.images import pixel_hash, to_grey
from faintsight.datamodules.infrared.datamodule import InfraredDataModule
from faintsight.datamodules.infrared.mask_files import TruthSettings
from faintsight.datamodules.infrared.scored import mask_pairs
from faintsight.reporting.document import Document
from faintsight.reporting.scoring import score_masks
from tests.exports import counts, labelme, write
from tests.samples import frame, loaded, names, read_infrared, save, write_pairs

IDS = np.zeros((64, 80), np.uint8)
IDS[10:13, 10:13], IDS[30:33, 50:53] = 1, 2


def coloured(*values, dtype=np.uint8):
    return lambda ids: np.array(values, dtype)[ids]


def paletted(ids):
    image = Image.fromarray(ids).convert("P")
    image.putpalette([0, 0, 0, 128, 0, 0, 64, 0, 0])
    return image


def ringed(inner, ring):
    return lambda ids: np.where(ids, inner, cv2.dilate(ids, np.ones((3, 3))).clip(0, 1) * ring).astype(np.uint8)


# By name: the file's suffix, how object numbers are stored, and the keys that it needs.
ENCODINGS = {
    "0 and 255": ("png", coloured(0, 255, 255), {}),
    "0 and 1": ("png", coloured(0, 1, 1), {}),
    "one bit": ("png", lambda ids: ids > 0, {}),
    "instances": ("png", lambda ids: ids, {}),
    "16-bit instances": ("png", coloured(0, 1, 1000, dtype=np.uint16), {}),
    "two greys": ("png", coloured(0, 127, 255), {}),
    "palette": ("png", paletted, {}),
    "colours": ("png", coloured((0, 0, 0), (0, 0, 90), (250, 9, 9)), {}),
    "transparent": ("png", coloured((9, 9, 9, 0), (0, 0, 0, 255), (0, 0, 0, 255)), {}),
    "float": ("tif", coloured(0, 1, 2, dtype=np.float32), {}),
    "array": ("npy", coloured(0, 1, 2, dtype=np.int64), {}),
    "soft": ("png", ringed(255, 85), {}),
    "JPEG": ("jpg", coloured(0, 255, 255), {}),
    "void": ("png", ringed(1, 255), {"mask_values": [1]}),
    "inverted": ("png", coloured(255, 0, 0), {"mask_values": [0]}),
    "on green": ("png", coloured((0, 128, 0), (9, 9, 128), (9, 9, 128)), {"mask_values": [[9, 9, 128]]}),
    "dim and soft": ("png", ringed(60, 20), {"mask_threshold": 30}),
}


def store(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    return np.save(path, pixels) if path.suffix == ".npy" else save(path, pixels)


def dataset(root, masks, suffix="png"):
    """The last mask is the test split."""
    for number, mask in enumerate(masks):
        save(root / f"images/{number}.png", frame(number)[0])
        store(root / f"masks/{number}.{suffix}", mask)
    return write(root, {"test.txt": str(len(masks) - 1)})


def scored(predictions, truth, **keys):
    results = score_masks(Document(""), predictions, truth, {"test_list": None} | keys, None)
    return float(results["iou"]), float(results["pd"])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_training_and_score_find_both_targets_in_every_encoding(tmp_path, encoding):
    suffix, encode, keys = ENCODINGS[encoding]
    source = read_infrared(dataset(tmp_path / "data", [encode(IDS)] * 2, suffix), **keys)
    assert np.array_equal(loaded(source, 0)[1], IDS > 0)
    for number in range(2):
        save(tmp_path / f"found/{number}.png", (IDS > 0) * np.uint8(255))
    _, pairs = mask_pairs(tmp_path / "found", tmp_path / "data", None, TruthSettings(**keys))
    assert all(np.array_equal(found, IDS > 0) and np.array_equal(true, IDS > 0) for found, true in pairs)


@pytest.mark.parametrize("encoding", ENCODINGS)
@settings(max_examples=6)
@given(st.lists(st.lists(st.tuples(st.integers(1, 2), st.integers(2, 6)), max_size=4), min_size=1, max_size=3))
def test_a_mask_scored_against_itself_gives_1(tmp_path_factory, encoding, frames):
    (suffix, encode, keys), root = ENCODINGS[encoding], tmp_path_factory.mktemp("masks")
    for number, targets in enumerate([[(1, 3)], *frames]):
        ids = np.zeros((24, 48), np.uint8)
        for place, (label, side) in enumerate(targets):
            ids[5 : 5 + side, 2 + 11 * place : 2 + 11 * place + side] = label
        store(root / f"{number}.{suffix}", encode(ids))
    _, pairs = mask_pairs(root, root, None, TruthSettings(**keys))
    pairs = list(pairs)
    assert all(np.array_equal(found > 0.5, true) for found, true in pairs) and pairs[0][1].sum() == 9


@pytest.mark.parametrize(
    ("suffix", "masks", "message"),
    [
        ("png", [ringed(1, 255)(IDS)] * 2, r"void pixels. The masks hold 0, 1, 255\."),
        ("png", [coloured((0, 0, 0), (128, 0, 0), (224, 224, 192))(IDS)] * 2, r"void pixels.*\[224,224,192\]"),
        ("jpg", [coloured((0, 0, 0), (128, 0, 0), (128, 0, 0))(IDS)] * 2, "JPEG has blurred"),
        ("jpg", [coloured(0, 100, 255)(IDS)] * 2, "dim object"),
        ("png", [ringed(255, 85)(IDS), IDS.clip(0, 1)], "dim object"),
        ("png", [coloured(255, 0, 0)(IDS)] * 2, "most of the frame"),
    ],
)
def test_unclear_masks_stop_training_and_score_and_name_the_key(tmp_path, suffix, masks, message):
    with pytest.raises(UserError, match=rf"{message}.*data\.mask_values"):
        read_infrared(dataset(tmp_path, masks, suffix))
    with pytest.raises(UserError, match=rf"{message}.*data\.mask_values"):
        scored(tmp_path, tmp_path)


def test_the_reading_is_the_whole_datasets(tmp_path):
    speck = coloured(0, 255, 0)(IDS)
    speck[50, 50] = 64
    assert loaded(read_infrared(dataset(tmp_path, [ringed(255, 85)(IDS), speck])), 0)[1].sum() == 9
    assert loaded(read_infrared(dataset(tmp_path, [coloured(0, 255, 64)(IDS), speck])), 0)[1].sum() == 10
    with pytest.raises(UserError, match=r"No mask holds data\.mask_values=\[7\]. They hold 0, 64, 255"):
        read_infrared(tmp_path, mask_values=[7])


def test_predictions_are_numbers_probabilities_or_refused(tmp_path):
    truth, slope = save(tmp_path / "truth.png", (IDS > 0) * np.uint8(255)), np.indices(IDS.shape).sum(0) % 3
    assert scored(save(tmp_path / "numbers.png", IDS), truth) == (1, 1)
    assert scored(save(tmp_path / "faint.png", slope.astype(np.uint8)), truth) == (0, 0)
    assert scored(save(tmp_path / "map.png", coloured(9, 100, 200)(IDS)), truth) == (0.5, 0.5)
    with pytest.raises(UserError, match="logits"):
        scored(save(tmp_path / "logits.tif", coloured(-8, 6, 0.5, dtype=np.float32)(IDS)), truth)


def test_the_truth_is_never_shrunk_out_of_a_target(tmp_path):
    truth, found = np.zeros((128, 160), np.uint8), np.zeros((64, 80), np.uint8)
    truth[20:24, 20:24], truth[60, 60:62], found[10:12, 10:12] = 255, 255, 255
    files = save(tmp_path / "found.png", found), save(tmp_path / "truth.png", truth)
    assert scored(*files) == pytest.approx((16 / 18, 0.5))
    with pytest.raises(UserError, match=r"1\.png loses a target"):
        read_infrared(dataset(tmp_path / "data", [found, truth]))


def test_labelme_files_are_masks(tmp_path):
    Image.new("L", (3, 3), 1).save(patch := io.BytesIO(), "PNG")
    shapes = [
        ("drone", "rectangle", [[12, 12], [10, 10]]),
        ("drone", "mask", [[50, 30], [52, 32]], {"mask": base64.b64encode(patch.getvalue()).decode()}),
        ("cloud", "polygon", [[0, 50], [9, 50], [9, 60]]),
    ]
    for number, split in enumerate(("train", "test")):
        save(tmp_path / f"data/{split}/a.png", frame(number)[0])
        write(tmp_path, {f"data/{split}/a.json": labelme(shapes, (80, 64))})
    assert len(read_infrared(tmp_path / "data").splits["test"][0].areas) == 3
    assert np.array_equal(loaded(read_infrared(tmp_path / "data", rename={"cloud": None}), 0)[1], IDS > 0)
    assert scored(save(tmp_path / "found/a.png", IDS).parent, tmp_path / "data/test", rename={"cloud": None}) == (1, 1)


@pytest.mark.parametrize("suffix", ["npy", "tif"])
def test_a_stack_is_a_sequence_of_frames(tmp_path, suffix):
    keep = np.save if suffix == "npy" else lambda path, stack: tifffile.imwrite(path, stack, photometric="minisblack")
    for seed, name in enumerate("abc"):
        stacks = np.array([frame(10 * seed + page) for page in range(5)]).swapaxes(0, 1)
        for folder, stack in (("images", stacks[0] * np.uint16(40)), ("masks", stacks[1])):
            (tmp_path / folder).mkdir(exist_ok=True)
            keep(tmp_path / folder / f"{name}.{suffix}", stack)
    assert counts(read_infrared(tmp_path)) == [5, 5, 5]
    source = read_infrared(write(tmp_path, {"test.txt": "b"}), cache_mb=0)
    assert names(source)["test"][3] == "b#00003"
    np.testing.assert_equal(loaded(source, 3), (frame(13)[0] * np.uint16(40), frame(13)[1] > 0))
    keep(tmp_path / f"masks/b.{suffix}", stacks[1][:2])
    with pytest.raises(UserError, match=r"has 5 frames but .* has 2"):
        read_infrared(tmp_path)


def test_false_colour_and_holes_reach_the_model(tmp_path):
    write(write_pairs(tmp_path, "abcd"), {"train.txt": "a\nb", "test.txt": "c\nd"})
    jet, holed = cv2.applyColorMap(frame(0)[0], cv2.COLORMAP_JET)[..., ::-1].copy(), frame(1)[0].astype(np.float32)
    holed[0, 0] = np.nan
    save(tmp_path / "images/a.png", jet)
    (tmp_path / "images/b.png").unlink()
    np.save(tmp_path / "images/b.npy", holed)
    data = InfraredDataModule(tmp_path, {"size": 64, "on_target": 1}, val_fraction=0)
    data.setup()
    np.testing.assert_equal([loaded(data.main, index, "train")[0] for index in (0, 1)], [jet, holed])
    assert data.main.splits["train"][0].digest == pixel_hash(to_grey(jet))
    batch = data.training_set(RequiredViews())[[(0, n, n) for n in range(2)]]
    assert batch[0].isfinite().all() and batch[0][batch[1] > 0].min() > 3
