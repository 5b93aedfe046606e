"""A tiny, non-square and asymmetric data set, and the ways to write it to disk."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image

from fambench.data.cache import prepare
from fambench.errors import InputError
from fambench.records.data import Reading

SIZE = (40, 48)
PATIENTS, DEPTH = 3, 2
COUNT = PATIENTS * DEPTH
BY_PATIENT = [0, 0, 1, 1, 2, 2]
AFFINE = np.array([[0.7, 0, 0, -10], [0, 0.7, 0, 20], [0, 0, 6, 30], [0, 0, 0, 1]])


def _chest(index):
    lung, lesion = np.zeros((2, *SIZE), bool)
    lung[8:32, 6:21] = lung[10:33, 28:42] = True
    if index != 3:
        lesion[11 + index : 22 + index, 8:18] = True
    image = np.zeros(SIZE, np.uint8)
    image[3:37, 2:46] = 210
    image[lung] = 50
    image[lesion] = 140
    image += np.random.default_rng(index).integers(0, 8, SIZE, np.uint8)
    return image, lesion, lung


IMAGES, LESIONS, LUNGS = map(np.stack, zip(*map(_chest, range(COUNT)), strict=True))


def hounsfield(grey):
    """The inverse of the window from -1250 to 250."""
    return np.rint(grey * (1500 / 255) - 1250).astype(np.int16)


def white(mask):
    return mask * np.uint8(255)


def save(path, content, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = content if isinstance(content, Image.Image) else Image.fromarray(content)
    picture.save(path, **options)


def write_slices(
    root,
    image="images/{i}.png",
    mask="masks/{i}.png",
    lung=None,
    as_image=np.asarray,
    as_mask=white,
    **options,
):
    """In the names, i counts slices, p patients and z one patient's slices."""
    for index in range(COUNT):
        numbers = {"i": index, "p": index // DEPTH, "z": index % DEPTH}
        save(root / image.format(**numbers), as_image(IMAGES[index]), **options)
        save(root / mask.format(**numbers), as_mask(LESIONS[index]), **options)
        if lung:
            save(root / lung.format(**numbers), white(LUNGS[index]))
    return root


def photo(seed, size=(20, 24)):
    """A colour picture that is unlike any other seed's."""
    return np.random.default_rng(seed).integers(0, 256, (*size, 3), np.uint8)


def blocks(seed, size=(20, 24), labels=(1,)):
    """A mask with a bar for each label, which moves with the seed."""
    mask = np.zeros(size, np.uint8)
    for place, label in enumerate(labels):
        mask[..., 2 + seed % 5 : 12 + seed % 5, 2 + 7 * place : 9 + 7 * place] = label
    return mask


def write_photos(root, names, image="images/{}.png", mask="masks/{}.png", seed=0, labels=(255,)):
    for number, name in enumerate(names, seed):
        save(root / image.format(name), photo(number))
        if mask:
            save(root / mask.format(name), blocks(number, labels=labels))
    return root


def mr(seed, size=(6, 20, 24)):
    return np.random.default_rng(seed).gamma(4, 100, size).astype(np.float32)


def as_nifti(stack, affine=AFFINE):
    """As a radiologist looks at a slice: the front at the top, the patient's right on the left."""
    stack = stack.astype(np.uint8) if stack.dtype == bool else stack
    return nibabel.Nifti1Image(stack[:, ::-1, ::-1].T, affine)


def save_volume(path, volume):
    path.parent.mkdir(parents=True, exist_ok=True)
    lower_case = path.with_name(path.name.lower())
    nibabel.save(volume, lower_case)
    lower_case.rename(path)


def write_volumes(root, pattern, stack, names=range(PATIENTS), convert=as_nifti):
    for name, part in zip(names, np.split(stack, PATIENTS), strict=True):
        save_volume(root / pattern.format(name), convert(part))
    return root


def write_nnunet(root, images=IMAGES, labels=LESIONS, convert=as_nifti):
    write_volumes(root, "imagesTr/lung_{}_0000.nii.gz", images, convert=convert)
    return write_volumes(root, "labelsTr/lung_{}.nii.gz", labels, convert=convert)


def load(path, size=SIZE, **settings):
    return prepare(path, size, Reading(**settings))


def load_own(path, **settings):
    """At the task's default size."""
    return load(path, None, **settings)


def network_input(data, index):
    return (data.sample("image", index) - data.mean[index]) / data.std[index]


def stack_of(data, name="image"):
    """A plane of one channel as samples x height x width."""
    return data.plane(name).reshape(-1, *data.summary.size)


def lesions_of(data):
    return stack_of(data, "label") == 1


def lungs_of(data):
    return stack_of(data, "lung") == 1


def notes_of(data):
    return " ".join(data.summary.notes)


def assert_is_the_sample(data, lungs=False, patients=None):
    assert data.summary.task == "lung-ct"
    np.testing.assert_array_equal(stack_of(data), IMAGES * LUNGS if lungs else IMAGES)
    np.testing.assert_array_equal(lesions_of(data), LESIONS)
    assert data.summary.lung_masks == ("supplied" if lungs else "automatic")
    if lungs:
        np.testing.assert_array_equal(lungs_of(data), LUNGS)
    assert data.summary.patients == (len(set(patients)) if patients else None)
    assert data.patient.tolist() == (patients or [0] * COUNT)
    assert (data.summary.slices, data.summary.positive) == (6, 5)


def assert_refused(path, *parts, **settings):
    """One line that holds every part: the file, the cause and the fix."""
    with pytest.raises(InputError) as refusal:
        load(path, **settings)
    message = str(refusal.value)
    assert "\n" not in message
    for part in parts:
        assert (str(part) if isinstance(part, Path) else part) in message
