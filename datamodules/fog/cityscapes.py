"""Cityscapes and Foggy Cityscapes, straight from the official folders."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from faintsight.core.errors import UserError
from faintsight.core.files import find_child, list_files, read_json
from faintsight.core.images import read_image
from faintsight.datamodules.fog.folder import FogSource
from faintsight.datamodules.fog.records import Annotations, BoxRecord, Labelled
from faintsight.datamodules.fog.scattering import Prior
from faintsight.datamodules.manifest import Manifest

CLASSES = {24: "person", 25: "rider", 26: "car", 27: "truck", 28: "bus", 31: "train", 32: "motorcycle", 33: "bicycle"}
CLEAR = "_leftImg8bit"
FARTHEST = 1000.0  # metres
_FOGGY = re.compile(r"(.+)_leftImg8bit_foggy(?:DBF)?_beta_(\d*\.?\d+)")


def sibling(image: Path, folder: str, ending: str) -> Path:
    """The file of `leftImg8bit/<split>/<city>/<stem>_leftImg8bit.png` in another of the top folders."""
    return image.parents[3].joinpath(folder, *image.parts[-3:-1], image.stem.removesuffix(CLEAR) + ending)


def _depth_files(image: Path) -> tuple[Path, Path]:
    return sibling(image, "disparity", "_disparity.png"), sibling(image, "camera", "_camera.json")


def measured_distance(image: Path) -> np.ndarray | None:
    """(H, W) metres from a frame's disparity and camera files, if it has them. Holes take the nearest value."""
    if not image.stem.endswith(CLEAR) or len(image.parents) < 4:
        return None
    disparity_file, camera_file = _depth_files(image)
    if not disparity_file.is_file() or not (stored := read_image(disparity_file)).any():
        return None
    camera = read_json(camera_file)
    nearest = ndimage.distance_transform_edt(stored == 0, return_distances=False, return_indices=True)
    disparity = (stored[tuple(nearest)].astype(np.float32) - 1) / 256
    scale = camera["extrinsic"]["baseline"] * camera["intrinsic"]["fx"]
    return np.asarray(scale / disparity.clip(scale / FARTHEST), np.float32)


def instance_boxes(ids: np.ndarray) -> list[Labelled]:
    """Boxes around each instance's visible pixels. A bare label id is a group, and so an ignored region."""
    ids = ids.astype(np.int32)
    areas, objects = np.bincount(ids.ravel()), []
    for number, window in enumerate(ndimage.find_objects(ids), 1):
        name = CLASSES.get(number if number < 1000 else number // 1000)
        if window is None or name is None:
            continue
        top, left = window[0].start, window[1].start
        # One id covers all groups of a class, wherever they are; one box around them would hide the street between.
        groups = ndimage.label(ids[window] == number, np.ones((3, 3)))[0] if number < 1000 else None
        for rows, columns in [] if groups is None else ndimage.find_objects(groups):
            objects.append(
                Labelled(name, (left + columns.start, top + rows.start, left + columns.stop, top + rows.stop), True)
            )
        if groups is None:
            objects.append(Labelled(name, (left, top, window[1].stop, window[0].stop), area=float(areas[number])))
    return objects


class Cityscapes(FogSource):
    has_groups = False
    where_to_get = (
        "With an account at https://www.cityscapes-dataset.com, download leftImg8bit_trainvaltest.zip, "
        "leftImg8bit_trainvaltest_foggy.zip and gtFine_trainvaltest.zip and unpack them there, "
        "or give their folder as data.root=DIR."
    )

    def _files(self, *folders: str) -> list[Path]:
        """The images of `train` and `val`. The official `test` has no public labels."""
        top = find_child(self.settings.root, *folders)
        return [path for split in ("train", "val") for path in list_files(top / split, {".png"})] if top else []

    def annotations(self, faults: list[str]) -> Annotations:
        root, settings = self.settings.root, self.settings
        clear = {
            path.stem.removesuffix(CLEAR): path for path in self._files("leftImg8bit") if path.stem.endswith(CLEAR)
        }
        if not clear:
            raise UserError(f"{root} has no images in leftImg8bit/train or leftImg8bit/val.\n{self.where_to_get}")
        twins: dict[str, dict[float, Path]] = defaultdict(dict)
        for path in [] if settings.generate_fog else self._files("leftImg8bit_foggy", "leftImg8bit_foggyDBF"):
            if named := _FOGGY.fullmatch(path.stem):
                twins[named[1]][float(named[2])] = path
                if named[1] not in clear:
                    faults.append(
                        f"{path} has no clear twin {named[1]}{CLEAR}.png. Add it to leftImg8bit, or remove this file."
                    )
        present = sorted({beta for files in twins.values() for beta in files})
        for beta in [] if settings.generate_fog else settings.densities:
            if beta and beta not in present:
                raise UserError(
                    f"{root} has no foggy images of density {beta}; it has {', '.join(map(str, present)) or 'none'}. "
                    "Unpack leftImg8bit_trainvaltest_foggy.zip there, choose another data.beta, or set "
                    "data.generate_fog=true."
                )
        records = [
            BoxRecord(
                f"{path.parts[-3]}/{path.parts[-2]}/{stem}",
                path,
                sibling(path, "gtFine", "_gtFine_instanceIds.png"),
                twins=twins[stem],
            )
            for stem, path in clear.items()
        ]
        self.inventory.leave_out(self.inventory.files, "are of the unlabelled test split, or not needed for boxes")
        return Annotations("Cityscapes", records, {name: number for number, name in CLASSES.items()})

    def curve_densities(self) -> list[float]:
        """Generated fog and the published files are not put on one curve."""
        densities = super().curve_densities()
        if self.settings.generate_fog:
            return densities
        return [beta for beta in densities if not beta or all(beta in record.twins for record in self.splits["test"])]

    def distance_files(self, record: BoxRecord) -> tuple[Path, ...]:
        files = _depth_files(record.image)
        return files if files[0].is_file() else ()

    def distance(self, record: BoxRecord) -> np.ndarray | Prior:
        measured = measured_distance(record.image)
        return self.settings.prior if measured is None else measured

    def _measure_frame(self, image: Path, instances: Path, twin: Path | None = None) -> list[Any]:
        ids = read_image(instances)
        if ids.ndim != 2 or ids.dtype == np.uint8:
            raise UserError(
                f"{instances} is not a 16-bit image of instance ids. Restore it from gtFine_trainvaltest.zip."
            )
        clear = self.measure_image(image)
        twin_digest, *size = self.measure_image(twin) if twin else ["", *clear[1:]]
        if size != clear[1:]:
            raise UserError(f"{twin} has another size than {image}. Unpack it again.")
        return [clear, twin_digest, instance_boxes(ids), ids.shape[::-1]]

    def measure(self, records: Sequence[BoxRecord], manifest: Manifest) -> list[Any]:
        files = [tuple(filter(None, [own.image, own.annotation, own.twins.get(own.beta)])) for own in records]
        return manifest.read("Cityscapes frames", files, self._measure_frame)

    def inspect(self, record: BoxRecord, found: Any) -> None:
        clear, record.twin_digest, objects, size = found
        record.objects, record.size = [Labelled(*labelled) for labelled in objects], tuple(size)
        super().inspect(record, clear)
        if self.settings.generate_fog:
            self.inventory.consulted.update(_depth_files(record.image))
        if record.beta and not self.settings.generate_fog and record.beta not in record.twins:
            raise UserError(
                f"{record.image} has no foggy twin of density {record.beta}. Unpack the foggy images again."
            )
