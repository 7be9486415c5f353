import shutil

import albumentations as A
import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from faintsight.core.batches import Boxes, RequiredViews
from faintsight.core.errors import UserError
from faintsight.datamodules.fog.photos import Photo
from faintsight.datamodules.fog.records import no_boxes
from faintsight.datamodules.fog.scattering import draw_fog
from faintsight.datamodules.fog.views import ViewSettings, collate, make_views
from faintsight.datamodules.infrared.augment import Augmenter, AugmentSettings, LabelledFrame, resize_mask
from faintsight.datamodules.infrared.datamodule import InfraredDataModule
from faintsight.datamodules.sampling import EvaluationBatches, TrainingBatches
from faintsight.models.fog.transfer import targets_in_windows
from faintsight.models.infrared.blobs import mask_blobs
from faintsight.models.infrared.frames import Scene
from tests.samples import fog_batch, frame, write_pairs


def crops(root, augment=None, **settings):
    data = InfraredDataModule(root, {"size": 64, "on_target": 1} | (augment or {}), **settings)
    data.setup()
    return data.training_set(RequiredViews())


def test_samples_depend_on_epoch_and_position_but_not_on_the_cache(infrared_root):
    cached, uncached = (crops(infrared_root, {"zoom": 0.3, "contrast": 0.2}, cache_mb=size) for size in (64, 0))
    first = cached[[(0, 0, 0)]].images
    assert torch.equal(first, uncached[[(0, 0, 0)]].images)
    assert not any(torch.equal(first, cached[[draw]].images) for draw in [(1, 0, 0), (0, 1, 0)])


def test_an_albumentation_moves_the_mask_with_the_frame_and_repeats_by_seed(infrared_root):
    dataset = crops(
        infrared_root, {"flips": False}, transforms=[A.Affine(scale=2, p=1), A.GaussNoise((0.01, 0.02), p=1)]
    )
    draws = [(0, n, n) for n in range(12)]
    batch = dataset[draws]
    assert batch.targets.sum((1, 2, 3)).max() >= 36
    assert batch.images[batch.targets > 0].min() > 2
    assert torch.equal(batch.images, dataset[draws].images)


def test_a_transform_keeps_all_views_and_boxes_aligned(fog_root):
    def shift(image, truth, rng):
        pixels = np.random.randint(1, 30)
        return np.roll(image, pixels, 0), truth._replace(boxes=truth.boxes + np.array([0, pixels] * 2))

    batch = fog_batch(fog_root, 4, beta=0, transforms=[A.HorizontalFlip(p=0.5), shift])
    assert torch.equal(batch.clear, batch.foggy)
    plain, flipped = (fog_batch(fog_root, 4, transforms=[A.VerticalFlip(p=chance)]) for chance in (0, 1))
    real = plain.targets.real
    torch.testing.assert_close(
        flipped.targets.boxes[real][:, 1], 96 - plain.targets.boxes[real][:, 3], atol=0.01, rtol=0
    )


def test_a_transform_cannot_change_the_cached_image(infrared_root):
    def erase(image, mask, rng):
        mask[:] = False
        return image, mask

    dataset = crops(infrared_root, transforms=[erase])
    assert dataset[[(0, 0, 0)]].targets.sum() == 0
    source, record = dataset.entries[0]
    assert source.load(record)[1].sum() == 9


def test_no_dataset_trains_on_what_another_scores(infrared_root, tmp_path):
    other = write_pairs(tmp_path / "other/train", "abc", first_seed=200).parent  # three of the main test images
    write_pairs(other / "train", "de", first_seed=900)
    write_pairs(other / "test", "fg", first_seed=0)  # two of the main training images
    data = InfraredDataModule(infrared_root, also=[other])
    data.setup()
    assert data.digests("train").isdisjoint(data.digests("val", "test"))
    assert data.digests("val").isdisjoint(data.digests("test"))
    counts = data.counts()
    assert (counts["train"] + counts["val"], counts["test"]) == (10 + 3 + 2, 11 + 2)
    assert list(data.test_dataloader()) == [infrared_root.name, "other"]


def test_unlabelled_images_join_each_batch_unless_they_are_scored(infrared_root, tmp_path):
    shutil.copytree(infrared_root / "test/images", tmp_path / "images")
    with pytest.raises(UserError, match="Every image"):
        crops(infrared_root, unlabelled=tmp_path / "images")
    write_pairs(tmp_path, ["new"], first_seed=900)
    dataset = crops(infrared_root, unlabelled=tmp_path / "images")
    assert dataset.unlabelled == [tmp_path / "images/new.png"]
    batch, without = (own[[(0, 0, 0), (0, 1, 1)]] for own in (dataset, crops(infrared_root)))
    assert batch.unlabelled.shape == (2, 1, 64, 64)
    assert torch.equal(batch.images, without.images)


def test_unlabelled_photos_get_no_fog(fog_root, tmp_path):
    cv2.imwrite(str(tmp_path / "black.png"), np.zeros((192, 320, 3), np.uint8))
    batch = fog_batch(fog_root, unlabelled=tmp_path)
    assert (batch.unlabelled.shape, batch.unlabelled.max()) == (batch.foggy.shape, 0)


@given(st.integers(0, 999), st.integers(20, 150), st.integers(20, 150))
def test_a_crops_mask_stays_on_its_target(seed, height, width):
    mask = frame(seed, height, width)[1] > 0
    augmenter = Augmenter(AugmentSettings(size=64, on_target=1, zoom=0.3))
    image, cropped = augmenter(
        LabelledFrame(Scene(mask.astype(np.float32), np.s_[:, :], 0, 0, 1), mask, mask_blobs(mask).boxes),
        np.random.default_rng(seed),
    )
    assert image.shape == cropped.shape == (64, 64)
    assert image[cropped > 0].min() > 0.3
    assert image[cropped == 0].max() < 0.75


@given(st.integers(0, 99), st.integers(0, 99), st.integers(10, 99))
def test_shrinking_keeps_a_one_pixel_target(y, x, side):
    mask = np.zeros((100, 100), np.uint8)
    mask[y, x] = 1
    assert resize_mask(mask, side, side).sum() >= 1


@given(st.integers(1, 40), st.integers(1, 5), st.integers(1, 3))
def test_ranks_share_out_every_sample(count, size, ranks):
    training = [list(TrainingBatches(count, size, 0, lambda: (2, 0), rank, ranks)) for rank in range(ranks)]
    assert {index for own in training for batch in own for _, _, index in batch} == set(range(count))
    scoring = [list(EvaluationBatches(count, size, rank, ranks)) for rank in range(ranks)]
    assert sorted(index for own in scoring for batch in own for index in batch) == list(range(count))
    assert len(set(map(len, training))) == len(set(map(len, scoring))) == 1


@given(st.integers(0, 9999), st.integers(100, 400), st.integers(100, 400))
def test_boxes_and_all_views_stay_aligned(seed, height, width):
    image, box = (
        np.zeros((height, width, 3), np.uint8),
        np.array([[width // 5, height // 3, width // 2, height * 3 // 4]]),
    )
    image[box[0, 1] : box[0, 3], box[0, 0] : box[0, 2]] = 255
    truth = Boxes(box.astype(float), np.zeros(1, int), np.zeros(1, bool), np.ones(1))
    settings = ViewSettings(size=128, crop=(96, 128), zoom=0.8)
    batch = collate(
        [
            make_views(
                [(Photo.of(image, image, truth), np.random.default_rng(seed))], settings, RequiredViews(True, "foggy")
            )
        ]
    )
    assert torch.equal(batch.clear, batch.foggy)
    for view, targets in (
        (batch.foggy, batch.targets),
        (batch.high, targets_in_windows(batch.targets, batch.windows, 96, 128)),
    ):
        x, y, across, down = cv2.boundingRect((view[0, 0] > 127).numpy().astype(np.uint8))
        if across:
            assert targets.boxes[0, 0].tolist() == pytest.approx([x, y, x + across, y + down], abs=1)
        else:
            assert (targets.boxes[0, 0, 2:] - targets.boxes[0, 0, :2]).min() < 1


@given(st.integers(0, 9999))
def test_a_mosaics_boxes_cover_its_objects_in_both_resolutions(seed):
    image, box = np.zeros((200, 300, 3), np.uint8), np.array([[90, 60, 210, 140.0]])
    image[60:140, 90:210] = 255
    photo, rng = Photo.of(image, image, Boxes(box, *np.zeros((3, 1), int))), np.random.default_rng(seed)
    settings = ViewSettings(size=128, crop=(96, 128), zoom=0.5)
    batch = collate([make_views([(photo, rng)] * 4, settings, RequiredViews(high="foggy"))])
    high = targets_in_windows(batch.targets, batch.windows, 96, 128)
    for view, targets in ((batch.foggy, batch.targets), (batch.high, high)):
        covered = np.zeros((96, 128), np.uint8)
        for left, top, right, bottom in targets.boxes[0].round().int().tolist():
            covered[top:bottom, left:right] = 1
        assert not cv2.erode(covered ^ (view[0, 0] > 127).numpy(), np.ones((3, 3)), borderValue=0).any()


def test_fog_on_a_crop_is_the_fog_of_the_whole_image():
    image = cv2.resize(np.random.default_rng(0).integers(256, size=(6, 9, 3), dtype=np.uint8), (300, 200))
    fog, settings = draw_fog(0.02, "ground", np.random.default_rng(0)), ViewSettings(size=200, crop=(96, 128))
    late, early = Photo.of(image, image, no_boxes())._replace(fog=fog), Photo.of(image, fog.over(image), no_boxes())
    views = [make_views([(own, np.random.default_rng(1))], settings, RequiredViews()).foggy for own in (late, early)]
    assert cv2.absdiff(*views).max() <= 3
