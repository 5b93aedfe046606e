"""The summary of a data set that has just been written."""

from typing import Any

import numpy as np

from fambench.data.decoding.files import is_volume
from fambench.data.identity import Identity
from fambench.data.listing import Part
from fambench.data.order import Order
from fambench.data.samples import Preparer
from fambench.data.splits import shared_with_later_parts
from fambench.data.writer import Writer
from fambench.records.base import shape_text
from fambench.records.data import DataSummary
from fambench.records.keys import key_of

# The fields beside the arrays that decide a score.
_KEYED = ("task", "channels", "classes", "regions")


def summarize(
    order: Order,
    preparer: Preparer,
    writer: Writer,
    digest: str,
    identity: Identity,
    task_evidence: str,
    is_synthetic: bool,
) -> DataSummary:
    cases, index = order.listing.cases, writer.index
    facts: dict[str, Any] = preparer.facts() | {"channels": preparer.channels}
    has_ids = all(case.patient for case in cases)
    size = tuple(np.median(index["shapes"], 0).round().astype(int).tolist())
    notes = [*order.listing.notes, *facts.pop("notes")]
    if order.prior:
        notes.append(order.prior.note)
    if writer.vanished:
        what = "slice(s) the lesion" if facts["task"] == "lung-ct" else "sample(s) the foreground"
        notes.append(f"In {writer.vanished} {what} is too small to show at {shape_text(size)}.")
    if identity.joined_by_pictures:
        notes.append(
            f"{identity.joined_by_pictures} {'patient(s)' if has_ids else 'image(s)'} share an "
            "identical picture with another, and are counted and split as one with it."
        )
    shared = shared_with_later_parts(index["part"], identity.group)
    if removed := np.count_nonzero(shared & (index["part"] == Part.TRAIN)):
        notes.append(
            f"The given split leaves {removed} sample(s) out of training, because their patient "
            "or picture is also held out."
        )
    scans = {case.image if is_volume(case.image) else (case.patient, case.scan) for case in cases}
    has_scans = all(case.scan or is_volume(case.image) for case in cases)
    return DataSummary(
        name=order.name,
        key=key_of(digest, has_ids, [facts.get(field) for field in _KEYED]),
        synthetic=is_synthetic,
        task_evidence=task_evidence,
        dims=order.reading.dims,
        size=size,
        largest_size=tuple(index["shapes"].max(0).tolist()),
        is_8_bit=preparer.is_8_bit,
        items=len(cases),
        slices=len(index["shapes"]),
        positive=int(index["positive"].sum()),
        scans=len(scans) if has_scans else None,
        patients=int(identity.group.max()) + 1 if has_ids else None,
        id_source=order.listing.id_source,
        has_given_split=bool(index["part"].any()),
        has_prior="prior" in preparer.planes,
        notes=notes,
        **facts,
    )
