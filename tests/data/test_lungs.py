import numpy as np
import pytest

from fambench.data.lung_ct.lungs import segment_lungs
from fambench.data.lung_ct.phantom import phantom_slice
from tests.data.samples import load, notes_of, save, white


@pytest.mark.parametrize("patient", [0, 2, 3])
def test_lungs_within_a_chest_wall_are_found(patient):
    image, _, truth = phantom_slice(patient, 3)
    found = segment_lungs(image)
    assert 2 * (found & truth).sum() / (found.sum() + truth.sum()) > 0.85


def test_lungs_that_are_missed_are_reported(tmp_path):
    # This patient's lungs break through the chest wall, and so join the air outside.
    image, _, lung = phantom_slice(1, 3)
    save(tmp_path / "0.png", image)
    save(tmp_path / "0_mask.png", white(lung & (image > 100)))
    notes = notes_of(load(tmp_path, task="lung-ct"))
    assert "In 1 slice(s) with a lesion the lung mask is empty" in notes
    assert "miss most lesion pixels" in notes


def test_an_image_that_is_blank_outside_the_lungs_is_its_own_mask():
    image, _, truth = phantom_slice(0, 0)
    np.testing.assert_array_equal(segment_lungs(image * truth), truth)


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (64, 64)])
@pytest.mark.parametrize("grey", [0, 200])
def test_a_flat_image_has_no_lungs(shape, grey):
    found = segment_lungs(np.full(shape, grey, np.uint8))
    assert found.shape == shape
    assert not found.any()
