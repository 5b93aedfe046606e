"""A version for a user's code, which changes when the code or anything local it uses does."""

import ast
import hashlib
import pickle
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from fambench.records.keys import key_of, source_version

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_BOOKKEEPING = {"__dict__", "__weakref__", "__doc__", "__firstlineno__", "__slotnames__"}


def is_installed(file: Path) -> bool:
    in_standard_library = file.is_relative_to(sysconfig.get_path("stdlib"))
    return in_standard_library or bool(_LIBRARY_FOLDERS.intersection(file.parts))


def import_roots(file: Path) -> list[Path]:
    """The file's folder, the folder that holds its outermost package, and the working directory."""
    top = file.parent
    while (top / "__init__.py").is_file() and top != top.parent:
        top = top.parent
    return [file.parent, top, Path.cwd()]


def local_files(file: Path) -> list[Path]:
    """The file, and every file near it that it imports, directly or not."""
    found, roots = [file], import_roots(file)
    for current in found:
        found += [new for new in dict.fromkeys(_imported_by(current, roots)) if new not in found]
    return found


def _imported_by(file: Path, roots: list[Path]) -> Iterator[Path]:
    for node in ast.walk(ast.parse(file.read_bytes(), file.name)):
        if isinstance(node, ast.Import):
            names, folders = [alias.name for alias in node.names], roots
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module or ''}.{alias.name}".strip(".") for alias in node.names]
            folders = list(file.parents[node.level - 1 : node.level]) if node.level else roots
        else:
            continue
        for parts in (name.split(".") for name in names if name.partition(".")[0] != "fambench"):
            stems = [f.joinpath(*parts[: n + 1]) for f in folders for n in range(len(parts))]
            candidates = (
                c for s in stems for c in (s.with_name(f"{s.name}.py"), s / "__init__.py")
            )
            yield from filter(Path.is_file, candidates)


def file_version(file: Path) -> str:
    return source_version(*local_files(file))


def object_version(thing: object) -> str:
    return key_of(_describe(thing, set()))


def module_version(name: str) -> object:
    path = getattr(sys.modules.get(name), "__file__", None)
    if not path or not path.endswith(".py"):
        return name
    if not is_installed(Path(path)):
        return file_version(Path(path))
    package = sys.modules[name.partition(".")[0]]
    return source_version(Path(path)), str(getattr(package, "__version__", "")).partition("+")[0]


def _describe(thing: Any, seen: set[int]) -> object:
    """Code from a notebook has no file, so it is described by its bytecode and what that names."""
    describe = partial(_describe, seen=seen)
    if thing is None or isinstance(thing, str | bytes | int | float):
        return repr(thing)
    if isinstance(thing, list | tuple):
        return [describe(item) for item in thing]
    if isinstance(thing, set | frozenset):
        return sorted(map(repr, thing))
    if isinstance(thing, dict):
        return [(repr(key), describe(value)) for key, value in thing.items()]
    if isinstance(thing, ModuleType):
        return module_version(thing.__name__)
    if isinstance(thing, CodeType):
        return thing.co_code.hex(), thing.co_names, describe(thing.co_consts)
    if isinstance(thing, partial):
        return describe([thing.func, thing.args, thing.keywords])
    if isinstance(thing, staticmethod | classmethod | property):
        return describe(thing.fget if isinstance(thing, property) else thing.__func__)
    if isinstance(thing, type | FunctionType):
        return _describe_code(thing, seen)
    if hasattr(thing, "tolist"):  # a pickled tensor holds its address
        return key_of(thing.tolist())
    try:
        return hashlib.sha256(pickle.dumps(thing)).hexdigest()
    except Exception:
        return describe([type(thing), getattr(thing, "__dict__", None)])


def _describe_code(thing: type | FunctionType, seen: set[int]) -> object:
    if id(thing) in seen:
        return thing.__qualname__
    seen.add(id(thing))
    has_file = thing.__module__ != "__main__" and hasattr(
        sys.modules.get(thing.__module__), "__file__"
    )
    if (has_file and "<" not in thing.__qualname__) or thing.__module__ == "builtins":
        return thing.__qualname__, module_version(thing.__module__)
    if isinstance(thing, type):
        members = {key: value for key, value in vars(thing).items() if key not in _BOOKKEEPING}
        return _describe([thing.__bases__, members], seen)
    used = {n: thing.__globals__[n] for n in _names(thing.__code__) if n in thing.__globals__}
    closure = [cell.cell_contents for cell in thing.__closure__ or ()]
    return _describe(
        [thing.__code__, thing.__defaults__, thing.__kwdefaults__, closure, used], seen
    )


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
