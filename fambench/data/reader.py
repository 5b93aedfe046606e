"""A user's files as a source of scans."""

import hashlib
from collections import defaultdict
from functools import partial
from pathlib import Path

from fambench.data.decoding import files, volumes
from fambench.data.decoding.decoder import Decoder
from fambench.data.discovery import names
from fambench.data.discovery.layout import find_cases
from fambench.data.source import Case, Listing, Scan, Source
from fambench.errors import InputError
from fambench.records.data import Reading


def file_source(path: Path, reading: Reading) -> Source:
    listing = find_cases(path)
    decoder = Decoder(listing, reading)
    scans: list[Scan] = []
    pictures: dict[object, list[Case]] = defaultdict(list)
    # Sorted, so that the order of a manifest's rows decides nothing.
    cases = sorted(listing.cases, key=lambda case: case.image.lower())
    for case in cases:
        if len({names.is_volume(str(file)) for file in case.files()}) > 1:
            raise InputError(f"{case.image} and its masks mix NIfTI with pictures. Use one format.")
        if names.is_volume(case.image):
            length = volumes.open_volume(case.image).shape[0]
            scans.append(Scan(length, case.patient, partial(decoder.open_volumes, case)))
        else:
            pictures[(case.patient, case.scan) if case.scan else case.image].append(case)
    for group in pictures.values():
        scans.append(Scan(len(group), group[0].patient, partial(decoder.open_pictures, group)))
    return Source(
        name=path.resolve().stem if path.is_file() else path.resolve().name,
        content_key=_content_key(cases, listing),
        scans=scans,
        has_scan_ids=all(case.scan for case in cases),
        has_lung_masks=bool(cases[0].lung or listing.lung_labels),
        notes=decoder.notes,
    )


def _content_key(cases: list[Case], listing: Listing) -> str:
    digest = hashlib.sha256(repr((listing.lesion_labels, listing.lung_labels)).encode())
    for case in cases:
        digest.update(repr((case.scan, case.patient, bool(case.lung))).encode())
        for path in case.files():
            with files.reading(str(path)), path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
