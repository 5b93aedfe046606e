"""Whatever text they get, the parsers give a result or an InputError, and the right one if any."""

import csv
import io
import json
import unicodedata
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from fambench.data.discovery import id_words, names
from fambench.data.discovery.dataset_json import read_description
from fambench.data.discovery.ids import ids_from_names
from fambench.data.discovery.layout import find_cases
from fambench.data.discovery.pairing import pair
from fambench.errors import InputError
from fambench.records.data import Reading


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("parsers")
    for index in range(3):
        (root / f"é{index}.png").touch()
        (root / f"m{index}.png").touch()
    return root


cells = st.text(st.characters(codec="cp1252", exclude_categories=["Cc"]), max_size=8)


@given(
    st.lists(cells.map("é{}".format), min_size=3, max_size=3),
    st.permutations(range(4)),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_a_manifest_survives_every_way_of_saving_it(
    folder, patients, order, delimiter, encoding, quoting, ending
):
    rows = [["image", "mask", "patient", "remark"]]
    rows += [[f"é{i}.png", f"m{i}.png", patient, patient] for i, patient in enumerate(patients)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=ending)
    writer.writerows([row[column] for column in order] for row in rows)
    (folder / "cases.csv").write_bytes(text.getvalue().encode(encoding))
    cases = find_cases(folder / "cases.csv", Reading()).cases
    assert [Path(case.masks[0]).name for case in cases] == ["m0.png", "m1.png", "m2.png"]
    assert [case.patient for case in cases] == [id_words.as_seen(each) for each in patients]


pieces = ["image", "mask", "patient", "split", "class", "é0.png", "m0.png", "test", "/", "x" * 300]
soup = st.lists(st.sampled_from([*pieces, *',,,;"\n\n\0']) | st.text(max_size=2), max_size=20)


@given(st.sampled_from(["", "image,mask\n", "image,class,split\n"]), soup.map("".join))
def test_any_text_is_a_manifest_or_is_refused(folder, header, text):
    (folder / "cases.csv").write_bytes((header + text).encode(errors="ignore"))
    with suppress(InputError):
        cases = find_cases(folder / "cases.csv", Reading()).cases
        assert all(Path(file).is_file() for case in cases for file in case.files())


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["0", "1", "²", "ignore", "lung"]), inner, max_size=3)
    ),
    max_leaves=6,
)


@given(values | st.dictionaries(st.sampled_from(["labels", "channel_names", "modality"]), values))
def test_any_json_is_a_description_or_is_refused(folder, content):
    (folder / "dataset.json").write_text(json.dumps(content))
    with suppress(InputError):
        labels = read_description(folder / "dataset.json").labels
        assert all(type(label) is int and label >= 0 for each in labels.values() for label in each)


@given(
    st.lists(st.text("abc é", min_size=1).map(str.strip).map("x{}".format), unique_by=names.plain)
)
def test_nnunet_and_the_decathlon_say_the_same(folder, label_names):
    expected = {names.printable(name): [number] for number, name in enumerate(label_names)}
    for labels in (dict(enumerate(label_names)), {name: n for n, name in enumerate(label_names)}):
        (folder / "dataset.json").write_text(json.dumps({"labels": labels}))
        assert read_description(folder / "dataset.json").labels == expected


@given(st.lists(st.text(max_size=12), min_size=1, max_size=5))
def test_names_ignore_how_accents_are_stored(files):
    composed, decomposed = (
        [names.parse_name(unicodedata.normalize(form, f"{file}.png")) for file in files]
        for form in ("NFC", "NFD")
    )
    assert [(n.folders, n.stem) for n in composed] == [(n.folders, n.stem) for n in decomposed]
    with suppress(InputError):
        assert len(ids_from_names(composed, None).patients) == len(files)


ids = st.lists(
    st.from_regex(r"[a-c]{0,2}[1-9][0-9]{0,2}(_z[1-9])?", fullmatch=True), min_size=2, unique=True
)


@given(
    ids,
    st.sampled_from(["{}.png", "x/{}.jpg", "x/pic_{}.png", "{}/x.png", "x/{}_raw.png"]),
    st.sampled_from(["y/{}.png", "y/{}_rater1.gif", "y/truth-{}.png"]),
    st.booleans(),
)
def test_every_image_gets_its_own_mask_or_none(numbers, image, mask, lacks_one):
    if image == "{}/x.png":
        mask, numbers = "{}/y.png", [number.replace("_", "") for number in numbers]
    masked = numbers[1:] if lacks_one else numbers
    assume(len(masked) > 1)
    images = [names.parse_name(image.format(number)) for number in numbers]
    masks = [names.parse_name(mask.format(number)) for number in masked]
    pairing = pair(Path("/"), images, masks, None, is_required=True)
    found = {case.images: case.masks for case in pairing.cases}
    assert found == {("/" + image.format(n),): ("/" + mask.format(n),) for n in masked}
    assert pairing.unmasked == images[: len(numbers) - len(masked)]
