"""A suite's data: prepared, recognised as a task, and split."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from fambench.data.prepared import PreparedData
from fambench.errors import InputError
from fambench.execution.progress import Progress
from fambench.loading.spec import Spec
from fambench.records.suite import Suite


class PriorSpec(Spec):
    kind = "prior"
    built_in: ClassVar = {}

    @classmethod
    def resolve(cls, text: str) -> str:
        if ":" not in text:
            raise InputError(f"Give the prior as file.py:function, not '{text}'.")
        return super().resolve(text)


def prepared_data(suite: Suite, progress: Progress, is_size_given: bool = False) -> PreparedData:
    """A shipped suite's size is meant for lung CT. One that the user gave applies to any data."""
    from fambench.data.cache import prepare  # the readers are slow to import

    settings, size = suite.data, suite.train.size
    path, test_path = (
        Path(each).expanduser() if each else None for each in (settings.path, settings.test_path)
    )
    prior: tuple[Callable[..., Any], str] | None = None
    if settings.prior:
        spec = PriorSpec.parse(settings.prior)
        prior = partial(spec.factory, **spec.options), spec.fingerprint
    return prepare(
        path,
        size if is_size_given else None,
        settings.reading,
        progress.preparing,
        test_path=test_path,
        prior=prior,
        lung_size=size,
    )
