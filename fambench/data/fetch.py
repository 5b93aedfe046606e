"""Downloading the paper's data set."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pooch

from fambench.errors import InputError


@dataclass(frozen=True)
class Download:
    base_url: str
    sha256: dict[str, str]
    terms: str


DOWNLOADS = {
    "covid20": Download(
        base_url="https://zenodo.org/records/3757476/files",
        sha256={
            "COVID-19-CT-Seg_20cases.zip": (
                "a5060480eff9315b069b086312dac4872777901fb80d268a5a83edd9f4e7b440"
            ),
            "Lung_Mask.zip": "f060b0d0299939a6d95ddefdbfa281de1a779c4d230a5adbd32414711d6d8187",
            "Infection_Mask.zip": (
                "87901c73fdd2230260e61d2dbc57bf56026efc28264006b8ea2bf411453c1694"
            ),
        },
        terms=(
            "COVID-19 CT Lung and Infection Segmentation Dataset (1.1 GB), labelled and published "
            "by Ma Jun et al., doi 10.5281/zenodo.3757476, with scans from Coronacases and "
            "Radiopaedia. Licence: CC BY-NC-SA. Credit the authors, do not use it commercially, "
            "and share what you derive on the same terms."
        ),
    )
}


def fetch(download: Download, folder: Path, progress: Any = False) -> None:
    """Download and unpack what is missing. `progress` is a bar in the form that pooch takes."""
    for name, sha256 in download.sha256.items():
        url = f"{download.base_url}/{name}"
        try:
            downloader = pooch.HTTPDownloader(progressbar=progress, timeout=60, chunk_size=2**20)
            archive = pooch.retrieve(url, sha256, name, folder / ".archives", downloader=downloader)
        except ValueError as error:
            raise InputError(
                f"{url} does not match its SHA-256 checksum, so it was not kept. Try again."
            ) from error
        except OSError as error:
            raise InputError(
                f"{url} could not be downloaded into {folder} ({error}). "
                "Check the connection and the folder, and try again."
            ) from error
        _unpack(Path(archive), folder / Path(name).stem)


def _unpack(archive: Path, folder: Path) -> None:
    """Files that are there already stay as they are; one cut short never gets its final name."""
    staging = archive.with_suffix(".unpacking")
    with ZipFile(archive) as zipped:
        for member in zipped.infolist():
            target = folder / Path(member.filename).name
            if not member.is_dir() and not target.exists():
                folder.mkdir(exist_ok=True)
                Path(zipped.extract(member, staging)).replace(target)
