"""The text of a spec: `SOURCE[,option=value]...`."""

import ast
import re
from typing import Any

from fambench.errors import InputError

MAX_NAME_LENGTH = 80
_WORDS = {"true": True, "false": False, "none": None}


def split_spec(text: str) -> tuple[str, dict[str, Any]]:
    source, *pairs = re.split(r",\s*(?=[A-Za-z_]\w*\s*=)", text.strip())
    options: dict[str, Any] = {}
    for pair in pairs:
        key, _, value = (part.strip() for part in pair.partition("="))
        if key in options:
            raise InputError(f"'{text}' gives the option '{key}' twice.")
        options[key] = value if key in ("name", "sites") else _value(value)
    return source.strip(), options


def _value(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return _WORDS.get(text.lower(), text)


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
