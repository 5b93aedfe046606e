"""Small data sets of each task, whose labels follow from their images."""

import nibabel
import numpy as np
from PIL import Image

COLOURS = np.array([[40, 40, 40], [220, 60, 60], [60, 60, 220]])


def blobs(generator, shape):
    """Two boxes, labelled 1 and 2."""
    label = np.zeros(shape, np.uint8)
    for value in (1, 2):
        corner = [generator.integers(1, side // 2) for side in shape]
        label[tuple(slice(at, at + side // 3) for at, side in zip(corner, shape, strict=True))] = (
            value
        )
    return label


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array.astype(np.uint8)).save(path)


def colour_pictures(folder, count=10, ignored=False):
    """Each has a size of its own."""
    generator = np.random.default_rng(0)
    for number in range(count):
        label = blobs(generator, (40 + 3 * number, 56 - number))
        save(
            folder / "images" / f"{number}.png",
            (COLOURS[label] + generator.normal(0, 12, (*label.shape, 3))).clip(0, 255),
        )
        if ignored:
            label[:4] = 255
        save(folder / "masks" / f"{number}.png", label)
    return folder


def volumes(folder, count=6):
    generator = np.random.default_rng(0)
    for number in range(count):
        label = blobs(generator, (18 + number, 20, 12))
        image = 300.0 * label + 1000 + generator.normal(0, 40, label.shape)
        for kind, array in (("images", image.astype(np.float32)), ("labels", label)):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            nibabel.Nifti1Image(array, np.diag([0.5, 0.5, 3, 1])).to_filename(
                folder / kind / f"case{number}.nii.gz"
            )
    return folder


def classes(folder, parts=("train", "val", "test")):
    """Stripes that run across or down, at any phase, so that mean images say nothing."""
    generator = np.random.default_rng(0)
    for part in parts:
        for name, axis in (("across", 0), ("down", 1)):
            for number in range(24 if part == "train" else 10):
                wave = np.sin(1.3 * np.indices((16, 16))[axis] + generator.uniform(0, 7))
                save(
                    folder / part / name / f"{part}{number}.png",
                    (128 + 60 * wave[..., None] + generator.normal(0, 10, (16, 16, 3))).clip(
                        0, 255
                    ),
                )
    return folder
