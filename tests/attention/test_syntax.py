"""Properties of the text of a spec."""

from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fambench import BlockSpec, InputError
from fambench.loading.syntax import TEXT_OPTIONS, split_spec

keys = st.from_regex(r"[a-z_][a-z0-9_]{0,8}", fullmatch=True).filter(
    lambda k: k not in TEXT_OPTIONS
)
numbers = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
scalars = numbers | st.booleans() | st.none() | st.text("ab,= '\"()\\", max_size=8)
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.lists(inner).map(tuple), max_leaves=5
)


@settings(max_examples=100)
@given(st.dictionaries(keys, values, max_size=4), st.sampled_from([",", ", "]))
@example({"pattern": "a,b=c", "next": 1}, ",")
def test_literals_come_back_as_they_were_written(options, comma):
    text = comma.join(["dir/my block.py:Mine", *(f"{k}={v!r}" for k, v in options.items())])
    assert split_spec(text) == ("dir/my block.py:Mine", options)


@given(st.from_regex(r"[a-z0-9.*?\[\]]{1,8}(\|[a-z0-9.*?]{1,8}){0,2}", fullmatch=True))
def test_patterns_stay_text(pattern):
    assert BlockSpec.parse(f"se,sites={pattern},reduction=2").sites == pattern


@settings(max_examples=200)
@given(st.text("se,=:.|a1'\"()[]{} \\\0\n-", max_size=20), st.sampled_from(["", "se,", "se,a="]))
@example("{[]:1}", "se,a=")
@example("-" * 9000 + "1", "se,a=")
def test_any_text_is_parsed_or_refused_in_words(text, opening):
    with suppress(InputError):
        assert BlockSpec.parse(opening + text).name


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("se,name=Ann's,a=1", {"name": "Ann's", "a": 1}),
        ("se,a=true,b=relu", {"a": True, "b": "relu"}),
    ],
)
def test_words(text, options):
    assert split_spec(text) == ("se", options)
