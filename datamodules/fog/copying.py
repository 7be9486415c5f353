"""Writing a fogged copy of a dataset. Its images get the very fog that they get when they are scored."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from faintsight.core.errors import DataFaults, UserError
from faintsight.core.files import atomic, list_files, write_json
from faintsight.core.images import IMAGE_SUFFIXES, read_image, rgb_hash, to_rgb, write_image
from faintsight.datamodules.fog.cityscapes import CLEAR, measured_distance, sibling
from faintsight.datamodules.fog.folder import FOGGED_FILE, FogSettings
from faintsight.datamodules.fog.formats import read_annotations
from faintsight.datamodules.fog.scattering import add_fog, fixed_generator
from faintsight.datamodules.inventory import Inventory
from faintsight.datamodules.naming import is_label_image


class FoggedCopy:
    """Fogs the photos of the folder or file `settings.root`, and copies all else. Making it writes nothing."""

    def __init__(self, settings: FogSettings) -> None:
        self.settings, source = settings, settings.root
        self.root, self.files = (source.parent, [source]) if source.is_file() else (source, list_files(source))
        if any(path.name == FOGGED_FILE for path in self.files):
            raise UserError(f"{source} holds a fogged copy. Give the clear dataset as source=DIR.")
        images = {path: path.relative_to(self.root) for path in self.files if path.suffix.lower() in IMAGE_SUFFIXES}
        # Cityscapes keeps its clear images and gets foggy twins; any other layout keeps its names.
        self.photos = {path for path, below in images.items() if path.stem.endswith(CLEAR) and len(below.parts) >= 4}
        self.twinned = bool(self.photos)
        if not self.twinned:
            self.photos = {path for path, below in images.items() if path == source or not is_label_image(below)}
            if len(self.photos) < len(images):
                with suppress(UserError):  # An image with labels is a photo, whatever its folder is called.
                    records = read_annotations(Inventory(source), settings.format, []).records
                    self.photos |= {record.image for record in records if record.annotation}
        if not self.photos:
            raise UserError(f"{source} holds no images. Give a dataset's folder as source=DIR.")
        if len(settings.densities) > 1 and not self.twinned:
            raise UserError("A copy has one density. Give a number as data.beta.")

    def write(self, folder: Path) -> None:
        """Raises DataFaults for the photos that cannot be read, once the rest is written."""
        originals, faults = {}, []

        def convert(path: Path) -> None:
            below = path.relative_to(self.root)
            published_fog = self.twinned and any(part.startswith("leftImg8bit_foggy") for part in below.parts)
            if (self.twinned or path not in self.photos) and not published_fog:
                with atomic(folder / below) as partial:
                    shutil.copyfile(path, partial)
            try:
                if path in self.photos:
                    originals[below.as_posix()] = self._fog(path, folder / below)
            except UserError as error:
                faults.append(str(error))

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(convert, self.files))
        if not self.twinned:
            write_json(folder / FOGGED_FILE, {"beta": self.settings.beta, "originals": dict(sorted(originals.items()))})
        if faults:
            raise DataFaults(sorted(faults))

    def _fog(self, path: Path, target: Path) -> str:
        """Write one photo in fog, and give the clear one's pixel hash."""
        pixels, distance = read_image(path), measured_distance(path)
        for beta in self.settings.densities:
            prior = self.settings.prior if distance is None else distance
            foggy = add_fog(to_rgb(pixels), beta, prior, fixed_generator(path.stem))
            ending = f"{CLEAR}_foggy_beta_{beta:g}.png"
            write_image(sibling(target, "leftImg8bit_foggy", ending) if self.twinned else target, foggy)
        return rgb_hash(pixels)
