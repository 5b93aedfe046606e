"""Importing `file.py:Name` and `package.module:Name`."""

import sys
import traceback
from collections.abc import Callable
from functools import cache, reduce
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import Any

from fambench.errors import InputError, describe_error, printable, unknown_name
from fambench.loading.fingerprint import (
    file_version,
    import_roots,
    is_installed,
    local_files,
    module_version,
)
from fambench.records.keys import key_of

Factory = Callable[..., Any]
_OWN_CODE = Path(__file__).parent.parent
_VERSIONED_ELSEWHERE = ("_fambench_user_", "fambench.", "torch.")
_siblings_imported: set[str] = set()


def absolute(source: str) -> str:
    """A source that means the same in any working directory."""
    place, _, name = source.rpartition(":")
    if not place.lower().endswith(".py"):
        return source
    path = Path(place).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file '{place}'. Give the spec as path/to/file.py:Name.")
    return f"{path.resolve()}:{name}"


def shareable(source: str | Factory) -> str:
    """The source without its folders."""
    return (
        printable(Path(source).name)
        if isinstance(source, str)
        else f"Python object {name_of(source)}"
    )


def name_of(source: str | Factory) -> str:
    if isinstance(source, str):
        return source.rpartition(":")[2]
    return getattr(getattr(source, "func", source), "__name__", type(source).__name__)


def file_of(source: str | Factory) -> Path | None:
    place = source.rpartition(":")[0] if isinstance(source, str) else ""
    return Path(place) if place.lower().endswith(".py") else None


def load(source: str) -> Factory:
    place, _, name = source.rpartition(":")
    file = file_of(source)
    try:
        module = _import_file(file, file_version(file)) if file else _import_module(place)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{shareable(place)} could not be imported: {describe_error(error)}{where(error)}."
        ) from error
    try:
        factory = reduce(getattr, name.split("."), module)
    except AttributeError:
        public = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise unknown_name(f"name in {shareable(place)}:", name, public) from None
    if not callable(factory):
        raise InputError(f"{shareable(source)} is not a class or a function.")
    return factory


def version_of(file: Path) -> str:
    """Of the file, its siblings, and the other modules that its globals come from."""
    version = file_version(file)
    names = {
        value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        for value in vars(_import_file(file, version)).values()
    }
    siblings = {
        path.parent.name if path.stem == "__init__" else path.stem for path in local_files(file)
    }
    others = [
        name
        for name in sorted(map(str, names))
        if not (siblings.intersection(name.split(".")) or name.startswith(_VERSIONED_ELSEWHERE))
    ]
    return key_of(version, [module_version(name) for name in others])


def _import_module(name: str) -> ModuleType:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    return import_module(name)


@cache
def _import_file(file: Path, version: str) -> ModuleType:
    """As part of a package of its own, so that relative imports work and names cannot clash."""
    # Another folder's `helpers.py`, or an earlier edit of this one's, must not be reused.
    while _siblings_imported:
        sys.modules.pop(_siblings_imported.pop(), None)
    roots = import_roots(file)
    sys.path[:] = [*map(str, roots), *(entry for entry in sys.path if Path(entry) not in roots)]
    invalidate_caches()
    package = ModuleType(f"_fambench_user_{version}")
    package.__path__ = [str(roots[1])]
    sys.modules[package.__name__] = package
    module = ModuleType(".".join([package.__name__, *file.parent.relative_to(roots[1]).parts, "_"]))
    module.__file__, module.__package__ = str(file), module.__name__.rpartition(".")[0]
    sys.modules[module.__name__] = module
    # Bytecode is dated to the second, so it can outlive a quick edit.
    writing, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    before, files = set(sys.modules), set(map(str, local_files(file)))
    try:
        exec(compile(file.read_bytes(), str(file), "exec"), vars(module))
    finally:
        sys.dont_write_bytecode = writing
        _siblings_imported.update(
            name
            for name in set(sys.modules) - before
            if getattr(sys.modules[name], "__file__", None) in files
        )
    return module


def where(error: BaseException) -> str:
    """Such as " at my_block.py:12: `the line`": the user's last frame, or else their library's."""
    if isinstance(error, SyntaxError):
        return ""  # its message has the place already
    frames = [(Path(frame.filename), frame) for frame in traceback.extract_tb(error.__traceback__)]
    outside = [
        (file, frame)
        for file, frame in reversed(frames)
        if not (file.is_relative_to(_OWN_CODE) or "torch" in file.parts or "<frozen" in file.name)
    ]
    for file, frame in sorted(outside, key=lambda found: is_installed(found[0]))[:1]:
        return f" at {file.name}:{frame.lineno}" + (f": `{frame.line}`" if frame.line else "")
    return ""
