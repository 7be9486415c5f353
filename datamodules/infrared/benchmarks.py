"""The three public benchmarks: where each comes from, and what is known to be wrong with it."""

import hashlib
import zipfile
from pathlib import Path, PurePosixPath

from faintsight.core.errors import UserError, log
from faintsight.core.files import default_root
from faintsight.datamodules.infrared.folder import InfraredSource
from faintsight.datamodules.provision import provide

# The last commit of the publisher's repository that holds the images.
SIRST_URL = "https://github.com/YimianDai/sirst/archive/84302ab351af09dde227aa13ee9887f081bc3d4f.zip"
SIRST_SHA256 = "e6ecb9b9b4f95bd4ed0cfeaf55a0aa925fd38d9a147e288f0068883c2bf5d6c6"
SIRST_FOLDERS = ("images", "masks", "idx_427")


def contents_hash(root: Path) -> str:
    """Of the pictures and lists themselves: GitHub does not keep an archive's bytes the same."""
    digest = hashlib.sha256()
    for name in sorted(
        path.relative_to(root).as_posix() for path in root.glob("*/*") if path.suffix in (".png", ".txt")
    ):
        data = (root / name).read_bytes()
        digest.update(name.encode() + (b" ".join(data.split()) if name.endswith(".txt") else data))
    return digest.hexdigest()


class Sirst(InfraredSource):
    has_groups = False
    where_to_get = (
        f"Check the path, or download {SIRST_URL} and unpack its images, masks and idx_427 folders there. "
        "Without data.root, it is downloaded for you."
    )

    def obtain(self) -> None:
        if self.settings.root.absolute() == default_root("sirst"):  # Any other root is more likely a typo.
            provide(self.settings.root, self._download)

    def _download(self, folder: Path) -> None:
        import pooch
        from requests import RequestException

        log.info("Downloading SIRST (Dai et al., WACV 2021) from %s to %s.", SIRST_URL, self.settings.root)
        pooch.get_logger().setLevel("WARNING")
        try:
            archive = Path(pooch.retrieve(SIRST_URL, None, "sirst.zip", folder, progressbar=True))
            with zipfile.ZipFile(archive) as files:
                for member in files.infolist():
                    parts = PurePosixPath(member.filename).parts[1:]
                    if (
                        len(parts) == 2
                        and parts[0] in SIRST_FOLDERS
                        and not member.is_dir()
                        and not parts[1].startswith(".")
                    ):
                        (folder / parts[0]).mkdir(exist_ok=True)
                        folder.joinpath(*parts).write_bytes(files.read(member))
        except (RequestException, zipfile.BadZipFile) as error:
            raise UserError(
                f"There is no dataset at {self.settings.root}, and downloading it failed "
                f"({type(error).__name__}).\n{self.where_to_get}"
            ) from error
        archive.unlink()
        if contents_hash(folder) != SIRST_SHA256:
            raise UserError(
                f"The download for {self.settings.root} is not the published SIRST. Try again.\n{self.where_to_get}"
            )


class Mfirst(InfraredSource):
    has_groups = False
    where_to_get = (
        "Get the data that https://github.com/wanghuanphd/MDvsFA_cGAN links to and put its training, test_org "
        "and test_gt folders there, or give their folder as data.root=DIR."
    )
    known_damaged = frozenset(
        f"training/{number:06}"
        for number in (
            *(239, 245, 260, 264, 2543, 2553, 2561, 2808, 2817, 2819, 3503),
            *(3504, 3947, 3949, 3962, 7389, 7395, 8094, 8105, 8112, 8757, 8772),
        )
    )


class Irstd1k(InfraredSource):
    has_groups = False
    where_to_get = (
        "Get IRSTD-1k from the link at https://github.com/RuiZhang97/ISNet and put IRSTD1k_Img, IRSTD1k_Label, "
        "trainval.txt and test.txt there, or give their folder as data.root=DIR."
    )
