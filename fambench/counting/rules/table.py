"""The table of rules, by the operator's name."""

from collections.abc import Callable
from typing import TypeVar

Fields = dict[str, int]
Rule = Callable[..., Fields | None]
AnyRule = TypeVar("AnyRule", bound=Rule)
RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[AnyRule], AnyRule]:
    """Each of `names` is one name, or several with spaces between them."""

    def register(function: AnyRule) -> AnyRule:
        RULES.update(dict.fromkeys(" ".join(names).split(), function))
        return function

    return register
