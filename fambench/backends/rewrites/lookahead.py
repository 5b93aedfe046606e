"""Reading a caller's bytecode to learn what it will do with the result of the call in progress.

Some rewrites keep the result only if nobody looks at a part of it. Bytecode proves that before the
call returns, and exists even where the source does not. Unknown patterns prove nothing.
"""

import dis
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FrameType
from typing import NamedTuple

Step = tuple[str, object]

# Python's versions spell the same step in several ways.
KINDS = {
    "LOAD_CONST": "constant",
    "LOAD_SMALL_INT": "constant",
    "LOAD_ATTR": "attribute",
    "LOAD_METHOD": "attribute",
    "UNPACK_SEQUENCE": "unpack",
    "RETURN_VALUE": "return",
}
NO_EFFECT = {"EXTENDED_ARG", "NOP", "PRECALL"}
READ_LOCALS = {"eval", "exec", "locals", "vars"}  # with no step to show for it


class Fate(NamedTuple):
    only_first_is_used: bool = False  # of a pair of values and indices
    next_method: object = None  # the name of the method that is called on it at once
    next_operator: object = None  # the operator that consumes it at once, such as "*"
    is_right_operand: bool = False


def fate_of_result(caller: FrameType, function_name: str) -> Fate:
    return _fate(caller.f_code, caller.f_lasti, function_name)


@lru_cache(maxsize=4096)
def _fate(code: CodeType, offset: int, function_name: str) -> Fate:
    instructions = list(dis.get_instructions(code))
    current = max(at for at, each in enumerate(instructions) if each.offset <= offset)
    call = next(filter(_has_effect, instructions[current:]))  # Python 3.11 may call from PRECALL
    if not _calls_by_name(call, function_name, instructions) or READ_LOCALS & set(code.co_names):
        return Fate()
    steps = [step for each in instructions for step in _steps(each)]
    following = [
        step for each in instructions if each.offset > call.offset for step in _steps(each)
    ]
    match following:
        case [("operator", symbol), *_]:
            return Fate(next_operator=symbol, is_right_operand=True)
        case [("store", name), ("load", left), ("load", right), ("operator", symbol), last, *_]:
            is_last_use = left != name == right and last[0] == "return"
            return Fate(next_operator=symbol, is_right_operand=True) if is_last_use else Fate()
        case [("load" | "constant", _), ("operator", symbol), *_] if symbol != "[]":
            return Fate(next_operator=symbol)
        case [("attribute", method), *_] if method != "values":
            return Fate(next_method=method)
        case [("store", name), *_]:
            uses = (steps[at + 1 :] for at, step in enumerate(steps) if step == ("load", name))
            return Fate(only_first_is_used=all(_takes_first(use, steps) for use in uses))
    return Fate(only_first_is_used=_takes_first(following, steps))


def _takes_first(following: list[Step], all_steps: list[Step]) -> bool:
    match following:
        case [("attribute", "values"), *_] | [("constant", 0), ("operator", "[]"), *_]:
            return True
        case [("unpack", 2), ("store", _), ("store", second), *_]:
            return ("load", second) not in all_steps
    return False


def _calls_by_name(call: dis.Instruction, name: str, instructions: list[dis.Instruction]) -> bool:
    """In `list(map(torch.clone, maps))`, the call in progress is `list`, and its result no map."""
    return call.opname.startswith("CALL") and any(
        KINDS.get(each.opname) == "attribute"
        and each.argval == name
        and _start(each) == _start(call)
        for each in instructions
    )


def _start(instruction: dis.Instruction) -> object:
    """Where in the source its expression begins. Without that, it equals no other's."""
    place = instruction.positions
    if place is None or place.col_offset is None:
        return object()
    return place.lineno, place.col_offset


def _has_effect(instruction: dis.Instruction) -> bool:
    return instruction.opname not in NO_EFFECT


def _steps(instruction: dis.Instruction) -> Iterator[Step]:
    name, value = instruction.opname, instruction.argval
    if name.startswith(("LOAD_FAST", "STORE_FAST")):
        # One instruction may do two things, as STORE_FAST_LOAD_FAST does.
        verbs = [word.lower() for word in name.split("_") if word in ("LOAD", "STORE")]
        yield from zip(verbs, value if isinstance(value, tuple) else [value], strict=True)
    elif name in ("BINARY_OP", "BINARY_SUBSCR"):
        yield "operator", instruction.argrepr or "[]"
    elif _has_effect(instruction):
        yield KINDS.get(name, name), value
