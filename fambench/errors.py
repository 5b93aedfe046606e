"""The errors that users are meant to read."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Wrong usage or input. The message names the cause and the fix; commands exit with 2.

    Example:
        >>> fambench.build_network("unnet")
        InputError: Unknown network 'unnet'. Did you mean 'unet'? ...
    """


class NotApplicableError(Exception):
    """The work makes no sense or cannot fit, through no fault of the block. Not a failure."""


class FallBackError(Exception):
    """The cell must run again in its slow, safe way. A fatal one has spoilt its process.

    Without a reason, it only lacked the memory that other cells were using.
    """

    def __init__(self, reason: str | None, is_fatal: bool = False) -> None:
        super().__init__(reason or "out of memory")
        self.reason, self.is_fatal = reason, is_fatal


class StorageError(Exception):
    """The run folder cannot be written. This stops the run, and is no cell's fault."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    choices = list(known)
    # A shared prefix such as "train." would make any two names look alike.
    by_ending = {choice.rpartition(".")[2]: choice for choice in choices}
    close = get_close_matches(name.lower().rpartition(".")[2], by_ending, n=1, cutoff=0.5)
    hint = f" Did you mean '{by_ending[close[0]]}'?" if close else ""
    return InputError(f"Unknown {kind} '{name}'.{hint} Choose from: {', '.join(choices)}.")


def describe_error(error: BaseException) -> str:
    """One line for a table cell."""
    first_line = str(error).strip().partition("\n")[0]
    if isinstance(error, InputError | NotApplicableError):
        return first_line
    return f"{type(error).__name__}: {first_line}".removesuffix(": ")


_QUOTED_FOLDER = re.compile(r"""(?<=(['"]))~?/(?=[^\s/])(?:(?!\1).)*/(?=(?:(?!\1).)*\1)""")
# A folder's name may hold spaces and commas, so a path runs to the last slash before the next one.
_BARE_FOLDER = re.compile(r"""(?:file://|(?<![\w.)\]/])~?)/(?=[^\s/])(?:(?! /|,\s*\w+=)[^"\n])*/""")


def without_folders(text: str) -> str:
    """Each absolute path is cut to its last part, since reports are made to be shared."""
    return _BARE_FOLDER.sub("", _QUOTED_FOLDER.sub("", text))


def printable(text: str) -> str:
    """Control characters are spelled out, so that no terminal or file format acts on them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)


def shareable_text(text: str) -> str:
    return printable(without_folders(text))
