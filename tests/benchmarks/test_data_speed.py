import os
import subprocess
import sys
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import cv2
import nibabel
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
from fambench.records.data import Reading
dims, size = int(sys.argv[2]), tuple(map(int, sys.argv[3:])) or None
start, start_cpu = time.perf_counter(), time.process_time()
data = prepare(pathlib.Path(sys.argv[1]), size, Reading(dims=dims))
seconds = time.perf_counter() - start
peak = pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
cpu_seconds = time.process_time() - start_cpu
print(data.summary.task, data.summary.items, seconds, cpu_seconds, int(peak) / 1024)
"""
THUMBNAILS = "pictures of 32x32"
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


def write_many(root, count, patterns, make):
    """`make` writes one case. There are 100 different ones, and the rest are links to those."""
    for index in range(count):
        names = [pattern.format(i=index, c=index % 10) for pattern in patterns]
        for name, pattern in zip(names, patterns, strict=True):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            if index >= 100:
                os.link(root / pattern.format(i=index % 100, c=index % 10), root / name)
        if index < 100:
            make(np.random.default_rng(index), *(str(root / name) for name in names))
    return root


def make_volume(random, image, mask):
    label = np.zeros((35, 50, 35), "u1")
    label[10:20, 10:25, 10:20], label[10:20, 25:40, 10:20] = 1, 2
    for file, voxels in {
        image: random.gamma(4, 100, label.shape).astype("f4"),
        mask: label,
    }.items():
        nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4) + np.eye(4, k=3)), file)


def make_photograph(random, image, mask):
    colours = cv2.resize(random.integers(0, 256, (96, 100, 3), "u1"), (999, 960))
    cv2.imwrite(image, colours)
    cv2.imwrite(mask, (colours[..., 0] > 210) * np.uint8(255))


def make_thumbnail(random, image):
    cv2.imwrite(image, random.integers(0, 256, (32, 32, 3), "u1"))


def prepared(root, task, items, dims=2, size=()):
    """Wall seconds, processor seconds and peak MiB. The cache is gigabytes, so it goes at once."""
    command = [sys.executable, "-c", PREPARE, root, str(dims), *map(str, size)]
    with TemporaryDirectory(dir=root.parent) as cache:
        environment = os.environ | {"FAMBENCH_CACHE": cache}
        printed = subprocess.check_output(command, env=environment, text=True).split()
    assert printed[:2] == [task, str(items)]
    return list(map(float, printed[2:]))


def prepared_scans(root, scans, size):
    return prepared(write_scans(root, scans, size), "lung-ct", 176 * scans, size=size)


@linux_only
def test_preparing_a_set_of_the_papers_size(tmp_path, target):
    wall, processor, peak = prepared_scans(tmp_path / "data", 20, (672, 752))
    target("Preparing 3,520 slices at 672x752 on two cores", wall, at_most=90, unit="s")
    target("Processor time for that", processor, unit="s")
    target("Peak memory for that", peak, unit="MiB")


def note_growth(target, what, count, small, large):
    for items, (_, processor, peak) in {count: small, 10 * count: large}.items():
        target(f"Processor time preparing {items:,} {what}", processor, unit="s")
        target("Peak memory for that", peak, unit="MiB")
    target(
        "Growth in processor time for ten times as many", large[1] / small[1], at_most=12, unit="x"
    )
    # Only their names may add anything. Beside 3 KiB thumbnails, even those are not small.
    if what == THUMBNAILS:
        added_bytes = 2**20 * (large[2] - small[2]) / (9 * count)
        target("Peak memory for each further picture", added_bytes, at_most=1024, unit="bytes")
    else:
        target("Growth in peak memory", large[2] / small[2], at_most=1.25, unit="x")


@linux_only
def test_lung_ct_takes_flat_memory_and_linear_time(tmp_path, target):
    figures = [prepared_scans(tmp_path / str(scans), scans, (128, 128)) for scans in (20, 200)]
    note_growth(target, "slices at 128 px", 3520, *figures)


@linux_only
@pytest.mark.parametrize(
    ("what", "count", "patterns", "make", "task", "dims"),
    [
        (
            "volumes of 35x50x35",
            100,
            ["images/{i}.nii.gz", "labels/{i}.nii.gz"],
            make_volume,
            "segmentation",
            3,
        ),
        (
            "photographs of 960x999",
            28,
            ["{i}.jpg", "{i}_1stHO.png"],
            make_photograph,
            "segmentation",
            2,
        ),
        (THUMBNAILS, 8000, ["class{c}/{i}.jpg"], make_thumbnail, "classification", 2),
    ],
    ids=["volumes", "photographs", "classes"],
)
def test_other_tasks_take_flat_memory_and_linear_time(
    tmp_path, target, what, count, patterns, make, task, dims
):
    figures = [
        prepared(write_many(tmp_path / str(items), items, patterns, make), task, items, dims)
        for items in (count, 10 * count)
    ]
    note_growth(target, what, count, *figures)
