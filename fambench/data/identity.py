"""Which samples must stay on one side of a split: those of one patient, and identical ones."""

from typing import NamedTuple

import numpy as np

from fambench.data.discovery.id_words import canonical
from fambench.data.samples import Scan


class Identity(NamedTuple):
    group: np.ndarray
    picture: np.ndarray
    # How many fewer groups there are because pictures are identical.
    joined_by_pictures: int


def identify(scans: list[Scan], owners: np.ndarray, fingerprints: np.ndarray) -> Identity:
    """Sample `owners[i]` holds a picture with `fingerprints[i]`.

    Groups are numbered in the order of their patients' ids, or else of their first samples.
    """
    lengths = [scan.length for scan in scans]
    scan_of = np.repeat(np.arange(len(scans)), lengths)
    _, first, kinds = np.unique(fingerprints, return_index=True, return_inverse=True)
    copies = np.stack([owners, owners[first][kinds]])
    first_scan: dict[tuple[str, ...], int] = {}
    shared_ids = [
        (index, first_scan.setdefault(canonical(name), index))
        for index, scan in enumerate(scans)
        for case in scan.cases
        for name in (case.patient, case.alias)
        if name
    ]
    namesakes = np.array(shared_ids, int).reshape(-1, 2).T
    by_ids = _components(len(scans), namesakes)
    group = _components(len(scans), np.hstack([namesakes, scan_of[copies]]))
    if all(scan.cases[0].patient for scan in scans):
        order = sorted(range(len(scans)), key=lambda index: scans[index].cases[0].patient or "")
        group[order] = _numbered_by_first(group[order])
    picture = _components(len(scan_of), copies)
    return Identity(group[scan_of], picture, int(by_ids.max() - group.max()))


def _components(count: int, links: np.ndarray) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(count, count))
    return _numbered_by_first(connected_components(graph, directed=False)[1])


def _numbered_by_first(labels: np.ndarray) -> np.ndarray:
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return first.argsort().argsort()[inverse]
