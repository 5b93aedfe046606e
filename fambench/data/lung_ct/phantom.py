"""A seeded synthetic chest: lungs, vessels, faint lesions, noise and lesion-free slices.

Lungs brighten towards the back by as much as a faint lesion does, and the vessels near the hila are
as wide as a small one, so no threshold, and hence no shape prior, separates lesions alone.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from fambench.data.listing import Case, Listing
from fambench.data.lung_ct.scan_planes import Slice
from fambench.data.samples import Scan
from fambench.errors import InputError
from fambench.records.data import Reading, Sides

PATIENTS, SLICES_PER_PATIENT, SIDE = 40, 8, 128
SEED = 2022
_Y, _X = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j].astype(np.float32)


class PhantomSlice(NamedTuple):
    image: np.ndarray  # uint8
    lesion: np.ndarray  # bool
    lung: np.ndarray  # bool


def phantom_listing(reading: Reading, test_path: Path | None) -> Listing:
    if reading.task not in ("auto", "lung-ct") or reading.dims != 2 or test_path:
        raise InputError(
            "The synthetic phantom is lung CT in 2-D, and takes no outside test set. "
            "Give --data PATH, or leave out --task, --dims and --test-data."
        )
    # No file stands behind these cases.
    cases = [Case(("",), scan=str(number), patient=str(number)) for number in range(PATIENTS)]
    return Listing(cases, "The phantom's patients are generated.")


class PhantomScans:
    has_lung_masks, has_ignored = True, False

    def scans(self, cases: list[Case], grid: Sides) -> list[Scan]:
        return [Scan((case,), SLICES_PER_PATIENT, grid) for case in cases]

    def open(self, scan: Scan) -> Callable[[int], Slice]:
        def read(index: int) -> Slice:
            image, lesion, lung = phantom_slice(int(scan.cases[0].patient or 0), index)
            return Slice(image, lesion.view(np.uint8), lung)

        return read

    def notes(self) -> list[str]:
        return []


def phantom_slice(patient: int, index: int) -> PhantomSlice:
    build, healthy, contrast, noise = np.random.default_rng([SEED, patient]).uniform(
        [0.9, 40, 45, 6], [1.08, 70, 85, 14]
    )
    random = np.random.default_rng([SEED, patient, index + 1])
    scale = build * (0.75 + 0.25 * np.sin(np.pi * (index + 0.5) / SLICES_PER_PATIENT))
    lung = _ellipse(-0.42, 0, 0.36 * scale, 0.66 * scale) < 1
    lung |= _ellipse(0.42, 0, 0.36 * scale, 0.66 * scale) < 1
    lung &= _ellipse(0.08, -0.2, 0.26, 0.3) > 1  # the heart

    has_lesions = random.random() < 0.65
    depth = _lesion_depth(random, lung, int(random.integers(1, 5)) if has_lesions else 0)
    lesion = (depth > 0) & lung
    haze = contrast * random.uniform(0.7, 1.3) * np.clip(0.5 + 3 * depth, 0, 1)
    inside = healthy + 25 * _Y + 6 * _smooth_noise(random, 4)
    inside += haze * (1 + 0.2 * _smooth_noise(random, 1.5))
    inside += _vessels(random) * (215 - inside)

    image = np.where(lung, inside, np.where(_ellipse(0, 0, 0.95, 0.82) < 1, 215, 40))
    image = image + noise * random.standard_normal(image.shape)
    return PhantomSlice(image.clip(0, 255).astype(np.uint8), lesion, lung)


def _ellipse(x: float, y: float, half_width: float, half_height: float) -> np.ndarray:
    """Below 1 inside the ellipse."""
    return np.hypot((_X - x) / half_width, (_Y - y) / half_height)


def _smooth_noise(random: np.random.Generator, sigma: float) -> np.ndarray:
    field = cv2.GaussianBlur(random.standard_normal((SIDE, SIDE)), (0, 0), sigma)
    return field / field.std()


def _lesion_depth(random: np.random.Generator, lung: np.ndarray, count: int) -> np.ndarray:
    """Positive inside ragged blobs."""
    depth = np.full(lung.shape, -1.0)
    for centre in random.choice(np.flatnonzero(lung), count):
        blob = _ellipse(_X.flat[centre], _Y.flat[centre], *random.uniform(0.1, 0.27, 2))
        depth = np.maximum(depth, 1 - blob + 0.18 * _smooth_noise(random, 4))
    return depth


def _vessels(random: np.random.Generator) -> np.ndarray:
    """From 0 to 1: tapering branches that fan out from each hilum."""
    canvas = np.zeros((SIDE, SIDE), np.uint8)
    for side in (-1, 1):
        for angle in random.uniform(-1.4, 1.4, 6):
            point = SIDE / 2 * np.array([1 + 0.2 * side, 1 + random.uniform(-0.1, 0.1)])
            for thickness in (3, 2, 1, 1):
                angle += random.normal(0, 0.3)
                step = random.uniform(5, 11) * np.array([side * np.cos(angle), np.sin(angle)])
                ends = (np.rint(end).astype(int).tolist() for end in (point, point + step))
                cv2.line(canvas, next(ends), next(ends), (90 + 40 * thickness,), thickness)
                point = point + step
    return cv2.GaussianBlur(canvas / 255, (0, 0), 0.7)
