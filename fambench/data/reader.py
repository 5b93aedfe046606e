"""A user's paths as one listing, and a key for all that it holds."""

import hashlib
from dataclasses import replace
from pathlib import Path

from fambench.data.decoding import files
from fambench.data.decoding.volume_formats import detached_data, read_header
from fambench.data.discovery.layout import find_cases
from fambench.data.listing import Case, Listing, Part
from fambench.data.threads import in_threads
from fambench.errors import InputError
from fambench.records.data import Reading


def read_listing(path: Path, test_path: Path | None, reading: Reading) -> Listing:
    listing = find_cases(path, reading)
    if test_path is None:
        listing = _with_validation_as_test(listing)
    else:
        listing = _with_outside_test(listing, test_path, reading)
    headers = (read_header(case.image) for case in listing.cases if files.is_volume(case.image))
    # In a set of crops, one that happens to have two equal sides lies like all the others.
    if all(len(set(header.shape[:3])) < 3 for header in headers):
        return listing
    return replace(listing, cases=[replace(c, has_square_slices=False) for c in listing.cases])


def _with_validation_as_test(listing: Listing) -> Listing:
    if {case.part for case in listing.cases} != {Part.TRAIN, Part.VALIDATION}:
        return listing
    cases = [replace(case, part=Part.TEST) if case.part else case for case in listing.cases]
    note = "The data has a validation set and no labelled test set, so that serves as the test set."
    return replace(listing, cases=cases, notes=[*listing.notes, note])


def _with_outside_test(listing: Listing, path: Path, reading: Reading) -> Listing:
    if listing.cases[0].category is not None:
        reading = reading.model_copy(update={"task": "classification"})
    elif reading.task == "auto":
        reading = reading.model_copy(update={"task": "segmentation"})
    outside = find_cases(path, reading, is_outside_test=True)
    ours, theirs = listing.description, outside.description
    if (ours.labels and theirs.labels and ours.labels != theirs.labels) or (
        ours.source == theirs.source and ours.channels != theirs.channels
    ):
        raise InputError(
            f"{path} has the labels {theirs.labels} and channels {theirs.channels}, but the "
            f"training data has {ours.labels} and {ours.channels}. Give both the same ones."
        )
    if bool(listing.cases[0].prior) != bool(outside.cases[0].prior):
        raise InputError(f"Only one of {path} and the training data has priors. Give both or none.")
    notes = [*listing.notes, "The test set is an outside one."]
    if any(case.part == Part.TEST for case in listing.cases):
        notes.append("The data's own test set is used for validation.")
    notes += [f"In the outside test set: {note}" for note in outside.notes]
    cases = [replace(case, part=Part.VALIDATION) if case.part else case for case in listing.cases]
    cases += [replace(case, part=Part.TEST) for case in outside.cases]
    id_source = listing.id_source
    if outside.id_source != id_source:
        id_source += f" In the outside test set: {outside.id_source}"
    return replace(listing, cases=cases, id_source=id_source, notes=notes, has_outside_test=True)


def content_key(listing: Listing) -> str:
    """It changes with any file's content and with all that was made of the names, but no path."""
    digest = hashlib.sha256(repr((listing.description, listing.id_source, listing.notes)).encode())
    for case_digest in in_threads(_digest_of, listing.cases):
        digest.update(case_digest)
    return digest.hexdigest()


def _digest_of(case: Case) -> bytes:
    roles = len(case.images), len(case.masks), bool(case.lung), bool(case.prior)
    facts = roles, case.category, case.part, case.scan, case.patient, case.alias
    digest = hashlib.sha256(repr(facts).encode())
    for name in case.files():
        for part in (name, *detached_data(name)):
            with files.reading(part), Path(part).open("rb", buffering=0) as file:
                while block := file.read(2**16):
                    digest.update(block)
    return digest.digest()
