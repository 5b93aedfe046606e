import numpy as np
import pytest

from fambench.data.cache import prepare
from fambench.errors import InputError
from fambench.records.data import Reading
from tests.data.samples import (
    IMAGES,
    SIZE,
    assert_refused,
    load,
    load_own,
    photo,
    save,
    stack_of,
    write_nnunet,
    write_photos,
    write_slices,
)


def prior_of(seed):
    return photo(seed + 10)[..., 0]


@pytest.mark.parametrize(
    ("name", "convert"),
    [
        ("priors/{}.png", np.asarray),
        ("images/{}_prior.png", lambda prior: prior * np.uint16(257)),
        ("prior/{}.tif", lambda prior: prior / np.float32(255)),
    ],
)
def test_from_files(tmp_path, name, convert):
    write_photos(tmp_path, range(3))
    for seed in range(3):
        save(tmp_path / name.format(seed), convert(prior_of(seed)))
    data = load_own(tmp_path)
    assert (data.summary.has_prior, data.summary.channels) == (True, 3)
    np.testing.assert_allclose(data.sample("prior", 2)[..., 0], prior_of(2) / 255, atol=5e-4)
    with np.load(data.examples) as examples:
        assert examples["0/prior"].shape == (20, 24)
    (tmp_path / name.format(1)).unlink()
    assert_refused(tmp_path, "images/1.png", "no prior")


def test_from_a_manifests_column_at_the_training_size(tmp_path):
    write_photos(tmp_path, range(2))
    save(tmp_path / "x/0.png", prior_of(0))
    save(tmp_path / "x/1.png", np.ones((20, 24), np.uint8))
    rows = [f"images/{n}.png,masks/{n}.png,x/{n}.png" for n in range(2)]
    (tmp_path / "cases.csv").write_text("\n".join(["image,mask,prior", *rows]))
    expected = [prior_of(0).reshape(10, 2, 12, 2).mean((1, 3)) / 255, np.full((10, 12), 1 / 255)]
    np.testing.assert_allclose(stack_of(load(tmp_path, (10, 12)), "prior"), expected, atol=5e-4)


def test_a_function_sees_the_training_grid_and_cannot_change_it(tmp_path):
    def redness(image):
        assert (image.shape, image.dtype) == ((10, 12, 3), np.uint8)
        prior = image[..., 0] / 255
        image[:] = 0
        return prior

    data = prepare(write_photos(tmp_path, "ab"), (10, 12), prior=(redness, "1"))
    np.testing.assert_allclose(
        data.plane("prior")[:, 0], data.plane("image")[:, 0] / 255, atol=5e-4
    )
    assert data.plane("image").any()
    other = prepare(tmp_path, (10, 12), prior=(lambda image: image[..., 1] > 99, "2"))
    assert other.summary.key != data.summary.key


def test_a_function_gets_normalised_volumes(tmp_path):
    write_nnunet(tmp_path, IMAGES.astype(np.float32))
    data = prepare(tmp_path, None, Reading(dims=3), prior=(lambda volume: volume > 0, "1"))
    np.testing.assert_array_equal(data.sample("prior", 0)[..., 0], IMAGES[:2] > IMAGES[:2].mean())


def test_a_function_replaces_the_shape_prior(tmp_path):
    data = prepare(write_slices(tmp_path), SIZE, prior=(lambda image: image > 100, "1"))
    np.testing.assert_array_equal(stack_of(data, "prior"), IMAGES > 100)
    assert (data.summary.task, data.summary.prior_dice) == ("lung-ct", None)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda image: image / 255, r"shape \(20, 24, 3\).*map of 20x24"),
        (lambda image: image[..., 0], "between 0 and 1"),
        (lambda image: np.full((20, 24), np.nan), "nan"),
        (lambda image: None, "must return a map"),
        (lambda image: image.missing, "failed.*AttributeError"),
    ],
)
def test_what_a_function_returns_is_checked(tmp_path, function, message):
    with pytest.raises(InputError, match=message):
        prepare(write_photos(tmp_path, "ab"), None, prior=(function, message))
