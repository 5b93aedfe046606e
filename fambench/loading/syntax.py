"""The text of a spec: `SOURCE[,option=value]...`."""

import ast
import re
import warnings
from itertools import pairwise
from typing import Any

from fambench.errors import InputError

MAX_NAME_LENGTH = 80
MAX_SPEC_LENGTH = 10_000
# Names and patterns stay text, even where they look like numbers.
TEXT_OPTIONS = ("name", "sites", "replace")
# An option starts at a comma before `name=`, unless that lies in a quoted value.
_STRING_OR_CUT = re.compile(
    r"""(?<=[=,(\[{:])\s*(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
    r"|(?P<cut>,)(?=\s*[A-Za-z_]\w*\s*=)"
)
_WORDS = {"true": True, "false": False, "none": None}


def split_spec(text: str) -> tuple[str, dict[str, Any]]:
    if len(text) > MAX_SPEC_LENGTH:
        raise InputError(f"A spec may have {MAX_SPEC_LENGTH:,} characters, not {len(text):,}.")
    source, *pairs = _parts(text.strip())
    place, colon, name = source.strip().rpartition(":")
    if colon and not (place and name):
        raise InputError(f"'{source}' needs a file or a module before its colon, and a name after.")
    options: dict[str, Any] = {}
    for pair in pairs:
        key, _, value = (part.strip() for part in pair.partition("="))
        if key in options:
            raise InputError(f"'{text}' gives the option '{key}' twice.")
        options[key] = value if key in TEXT_OPTIONS else _value(value)
    return source.strip(), options


def _parts(text: str) -> list[str]:
    cuts = [found.start() for found in _STRING_OR_CUT.finditer(text) if found["cut"]]
    return [text[start + 1 : end] for start, end in pairwise([-1, *cuts, len(text)])]


def _value(text: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):  # Python's remarks on what is no literal
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return _WORDS.get(text.lower(), text)


def alternatives(option: str, value: object) -> str | None:
    """Patterns joined by `|`, from such text or from a table's list."""
    if value is None:
        return None
    parts = value.split("|") if isinstance(value, str) else value
    if not (
        isinstance(parts, list | tuple)
        and parts
        and all(isinstance(part, str) and part.strip() for part in parts)
    ):
        raise InputError(f"{option}= takes names or patterns joined by |, not {value!r}.")
    return "|".join(part.strip() for part in parts)


def options_text(options: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in options.items())


def display_name(given: object, stem: str, options: dict[str, Any]) -> str:
    """Options are part of the default name, so that the rows of a sweep can be told apart."""
    if given is None:
        return f"{stem} ({options_text(options)})" if options else stem
    name = str(given).strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable() or name.startswith("("):
        raise InputError(
            f"The name {name!r} must be 1 to {MAX_NAME_LENGTH} printable characters, "
            "and not start with '('."
        )
    return name
