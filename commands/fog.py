"""Write a fogged copy of a dataset. Its images get the very fog that they get when they are scored."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from faintsight.commands.config.schema import CommandConfig
from faintsight.commands.outputs import check_output, claim_output
from faintsight.core.errors import UserError, log
from faintsight.core.files import atomic, list_files
from faintsight.core.images import IMAGE_SUFFIXES, read_image, to_rgb, write_image
from faintsight.core.terminal import shell_path
from faintsight.datamodules.fog.cityscapes import CLEAR, measured_distance, sibling
from faintsight.datamodules.fog.folder import FogSettings
from faintsight.datamodules.fog.pairing import MASK_FOLDERS
from faintsight.datamodules.fog.scattering import add_fog, fixed_generator


class Config(CommandConfig):
    source: Path


def run(cfg: Config) -> None:
    source = cfg.source
    settings = FogSettings.take(cfg.data | {"root": source}, "data")[0]
    check_output(cfg)
    root, files = (source.parent, [source]) if source.is_file() else (source, list_files(source))
    # Cityscapes keeps its clear images and gets foggy twins; any other layout keeps its names.
    twinned = {path for path in files if path.stem.endswith(CLEAR) and len(path.relative_to(root).parts) >= 4}
    photos = twinned or {
        path for path in files if path.suffix.lower() in IMAGE_SUFFIXES and path.parent.name.lower() not in MASK_FOLDERS
    }
    if not photos:
        raise UserError(f"{source} holds no images. Give a dataset's folder as source=DIR.")
    if len(settings.densities) > 1 and not twinned:
        raise UserError("A copy has one density. Give a number as data.beta.")
    folder = claim_output(cfg)

    def convert(path: Path) -> str | None:
        target = folder / path.relative_to(root)
        published_fog = twinned and any(part.startswith("leftImg8bit_foggy") for part in path.relative_to(root).parts)
        if (twinned or path not in photos) and not published_fog:
            with atomic(target) as partial:
                shutil.copyfile(path, partial)
        try:
            for beta in settings.densities if path in photos else ():
                distance = measured_distance(path)
                foggy = add_fog(
                    to_rgb(read_image(path)),
                    beta,
                    settings.prior if distance is None else distance,
                    fixed_generator(path.stem),
                )
                write_image(
                    sibling(target, "leftImg8bit_foggy", f"{CLEAR}_foggy_beta_{beta:g}.png") if twinned else target,
                    foggy,
                )
        except UserError as error:
            return str(error)
        return None

    with ThreadPoolExecutor(8) as pool:
        faults = [fault for fault in pool.map(convert, files) if fault]
    log.info("Fogged %d images.\nFiles: %s", len(photos) - len(faults), shell_path(folder))
    if faults:
        raise UserError("\n".join(faults))
