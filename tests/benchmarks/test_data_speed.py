import os
import subprocess
import sys
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import cv2
import numpy as np
import pytest

from fambench.data.lung_ct.phantom import phantom_slice
from fambench.data.lung_ct.prior import shape_prior

pytestmark = pytest.mark.target

# A process of its own, so that its peak memory is that of preparing alone.
PREPARE = """
import os, pathlib, sys, time
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
from fambench.data.cache import prepare
start = time.perf_counter()
data = prepare(pathlib.Path(sys.argv[1]), (int(sys.argv[2]), int(sys.argv[3])))
seconds = time.perf_counter() - start
peak = pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
print(data.summary.slices, seconds, time.process_time(), int(peak) / 1024)
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="pins cores and reads /proc")


def released_prior(image, lung):
    smooth = image * lung
    for _ in range(4):
        smooth = cv2.medianBlur(smooth, 15)
    distance = cv2.distanceTransform((smooth > 70).view("u1"), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    opened = cv2.morphologyEx(distance, cv2.MORPH_OPEN, np.ones((15, 15), "u1"))
    return (opened - opened.min()) / np.ptp(opened)


def test_the_prior_against_the_released_recipe(shared_data, target):
    image, lung = (
        cv2.imread(str(shared_data / f"paper-slice/{name}.png"), cv2.IMREAD_GRAYSCALE)
        for name in ("image", "lung")
    )
    lung = lung > 127
    calls = (lambda: released_prior(image, lung), lambda: shape_prior(image, lung, 70))
    np.testing.assert_allclose(calls[1](), calls[0](), rtol=0, atol=1e-6)
    seconds = np.zeros((21, 2))
    for row in seconds:
        for column, call in enumerate(calls):
            start = perf_counter()
            call()
            row[column] = perf_counter() - start
    target("Released prior at 672x752", 1e3 * median(seconds[:, 0]), unit="ms")
    target("Our prior at 672x752", 1e3 * median(seconds[:, 1]), unit="ms")
    target("Prior against the released one", median(np.divide(*seconds.T)), at_least=8, unit="x")


def write_scans(root, scans, size):
    """Scans of 176 PNG slices without lung masks, the slower case; links to 32 files save disk."""
    random = np.random.default_rng(0)
    for folder in ("images", "masks"):
        (root / folder).mkdir(parents=True)
    names = [f"scan{scan}_z{z}.png" for scan in range(scans) for z in range(176)]
    for index, name in enumerate(names[:32]):
        image, lesion, _ = phantom_slice(index // 8, index % 8)
        noisy = cv2.resize(image, size[::-1]) + random.normal(0, 6, size)
        cv2.imwrite(str(root / "images" / name), noisy.clip(0, 255).astype("u1"))
        cv2.imwrite(str(root / "masks" / name), cv2.resize(lesion.view("u1"), size[::-1]))
    for index, name in enumerate(names[32:]):
        for folder in ("images", "masks"):
            os.link(root / folder / names[index % 32], root / folder / name)
    return root


def prepared(root, scans, size):
    """Wall seconds, processor seconds and peak MiB. The cache is gigabytes, so it goes at once."""
    command = [sys.executable, "-c", PREPARE, write_scans(root, scans, size), *map(str, size)]
    with TemporaryDirectory(dir=root.parent) as cache:
        printed = subprocess.check_output(command, env=os.environ | {"FAMBENCH_CACHE": cache})
    slices, *figures = map(float, printed.split())
    assert slices == 176 * scans
    return figures


@linux_only
def test_preparing_a_set_of_the_papers_size(tmp_path, target):
    wall, processor, peak = prepared(tmp_path / "data", 20, (672, 752))
    target("Preparing 3,520 slices at 672x752 on two cores", wall, at_most=90, unit="s")
    target("Processor time for that", processor, unit="s")
    target("Peak memory for that", peak, unit="MiB")


@linux_only
def test_memory_stays_flat(tmp_path, target):
    small, large = (prepared(tmp_path / str(n), n, (128, 128))[2] for n in (20, 200))
    target("Peak memory preparing 3,520 slices at 128 px", small, unit="MiB")
    target("Peak memory preparing 35,200 slices at 128 px", large, unit="MiB")
    # Holding the slices would add 2 GB; only their names may add anything.
    target("Growth in peak memory for ten times the slices", large / small, at_most=1.25, unit="x")
