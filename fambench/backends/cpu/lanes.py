"""A 512-bit vector type for Numba kernels. LLVM splits it on CPUs with narrower registers.

Numba's own vectoriser handles neither a NaN-aware maximum nor short rows well, and reorders sums as
it likes. With explicit lanes every sum has one order. Loads and stores index a C-contiguous array
and are cut off at both ends of its last axis, so kernels need no tail loops and no padding.

NumPy has no bfloat16, so a uint16 array stands for one. Its lanes are float32.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable

intrinsic: Any = _intrinsic
BITS, PREFETCH_BYTES = 512, 2048
I16, I32, I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = types.float32 if dtype == types.uint16 else dtype
        self.count = BITS // self.dtype.bitwidth
        super().__init__(f"Lanes({self.dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(I32, len(order))(order))


def _repeat(builder: Any, value: Any, count: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, I32(0))
    return _shuffle(builder, single, [0] * count)


def _as_lanes(context: Any, builder: Any, value: Any, given: Any, kind: Lanes) -> Any:
    if given == kind:
        return value
    return _repeat(builder, context.cast(builder, value, given, kind.dtype), kind.count)


def _call(builder: Any, name: str, vector: Any, returns: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    name = name.format(f"v{vector.count}{vector.element.intrinsic_name}")
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _stored_type(context: Any, array: Any) -> Any:
    return ir.VectorType(context.get_value_type(array.dtype), Lanes(array.dtype).count)


def _widened(builder: Any, stored: Any) -> Any:
    if stored.type.element != I16:
        return stored
    bits = builder.zext(stored, ir.VectorType(I32, stored.type.count))
    floats = ir.VectorType(ir.FloatType(), stored.type.count)
    return builder.bitcast(builder.shl(bits, bits.type(16)), floats)


def _narrowed(builder: Any, lanes: Any, stored: Any) -> Any:
    """To the nearest bfloat16, ties to even, as in torch."""
    if stored.element != I16:
        return lanes
    word = ir.VectorType(I32, stored.count)
    bits = builder.bitcast(lanes, word)
    odd = builder.and_(builder.lshr(bits, word(16)), word(1))
    nearest = builder.lshr(builder.add(builder.add(bits, odd), word(0x7FFF)), word(16))
    nan = builder.fcmp_unordered("uno", lanes, lanes)
    return builder.trunc(builder.select(nan, word(0x7FC0), nearest), stored)


def _inside(builder: Any, start: Any, length: Any, count: int) -> Any:
    """Which of the positions from `start` lie in [0, length). Negative ones wrap to huge."""
    start, length = (_repeat(builder, builder.trunc(n, I32), count) for n in (start, length))
    return builder.icmp_unsigned("<", builder.add(start, start.type(list(range(count)))), length)


def _prefetch(builder: Any, pointer: Any) -> None:
    """A hint, which cannot fault. The CPU's own prefetcher loses track of eight rows at once."""
    ahead = builder.gep(builder.bitcast(pointer, cgutils.voidptr_t), [I64(PREFETCH_BYTES)])
    signature = ir.FunctionType(ir.VoidType(), [ahead.type, I32, I32, I32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [ahead, I32(0), I32(3), I32(1)])  # to read, into every level, data


def _access(
    context: Any, builder: Any, signature: Any, arguments: Any, whole: Callable, cut: Callable
) -> None:
    """Emit whole(pointer), or cut(pointer, mask) at an edge: masks are slow on some CPUs."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    given = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    index = [context.cast(builder, value, its_type, types.int64) for value, its_type in given]
    offset, shape = I64(0), cgutils.unpack_tuple(builder, array.shape)
    for position, length in zip(index, shape, strict=True):
        offset = builder.add(builder.mul(offset, length), position)
    vector = _stored_type(context, array_type)
    pointer = builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())
    starts = builder.sub(shape[-1], I64(vector.count - 1))
    starts = builder.select(builder.icmp_signed(">", starts, I64(0)), starts, I64(0))
    fits = builder.icmp_unsigned("<", index[-1], starts)
    with builder.if_else(fits) as (in_the_middle, at_an_edge):
        with in_the_middle:
            whole(pointer)
        with at_an_edge:
            cut(pointer, _inside(builder, index[-1], shape[-1], vector.count))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The lanes from array[index] on; those outside the row are 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _stored_type(context, array)
        result = cgutils.alloca_once(builder, vector)

        def whole(pointer: Any) -> None:
            _prefetch(builder, pointer)
            builder.store(builder.load(pointer, align=1, typ=vector), result)

        def cut(pointer: Any, mask: Any) -> None:
            operands = pointer, I32(1), mask, vector(None)
            builder.store(
                _call(builder, "llvm.masked.load.{}.p0", vector, vector, *operands), result
            )

        _access(context, builder, signature, arguments, whole, cut)
        return _widened(builder, builder.load(result))

    return (Lanes(array.dtype)(array, index), emit) if array.layout == "C" else None


def _storing(array: Any, index: Any, write_whole: Callable) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _narrowed(builder, arguments[2], _stored_type(context, array))

        def cut(pointer: Any, mask: Any) -> None:
            operands = lanes, pointer, I32(1), mask
            _call(builder, "llvm.masked.store.{}.p0", lanes.type, ir.VoidType(), *operands)

        _access(context, builder, signature, arguments, partial(write_whole, builder, lanes), cut)

    return (types.void(array, index, Lanes(array.dtype)), emit) if array.layout == "C" else None


def _write_through_cache(builder: Any, lanes: Any, pointer: Any) -> None:
    _prefetch(builder, pointer)
    builder.store(lanes, pointer, align=1)


def _write_past_cache(builder: Any, lanes: Any, pointer: Any) -> None:
    size = BITS // (16 if lanes.type.element == I16 else 8)
    offset = builder.and_(builder.ptrtoint(pointer, I64), I64(size - 1))
    with builder.if_else(builder.icmp_unsigned("==", offset, I64(0))) as (aligned, unaligned):
        with aligned:
            instruction = builder.store(lanes, pointer, align=size)
            instruction.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))
        with unaligned:
            _write_through_cache(builder, lanes, pointer)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write from array[index] on, up to the end of the row."""
    return _storing(array, index, _write_through_cache)


@intrinsic
def stream(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`store`, without first reading the memory into the cache. Follow with `finish_streaming`."""
    return _storing(array, index, _write_past_cache)


@intrinsic
def finish_streaming(_: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), emit


@intrinsic
def lane_count(_: Any, array: Any) -> Any:
    return types.int64(array), lambda *_: I64(Lanes(array.dtype).count)


@intrinsic
def filled(_: Any, array: Any, value: Any) -> Any:
    """`value` in every lane, at the precision of `array`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_lanes(context, builder, arguments[1], value, signature.return_type)

    return Lanes(array.dtype)(array, value), emit


@intrinsic
def rounded(_: Any, array: Any, lanes: Any) -> Any:
    """What would be read back if `lanes` were stored in `array`."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _widened(builder, _narrowed(builder, arguments[1], _stored_type(context, array)))

    return lanes(array, lanes), emit


@intrinsic
def keep_first(_: Any, lanes: Any, count: Any, fill: Any) -> Any:
    """The first `count` lanes, then `fill`."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        others = _as_lanes(context, builder, arguments[2], fill, lanes)
        kept = _inside(builder, I64(0), arguments[1], lanes.count)
        return builder.select(kept, arguments[0], others)

    return lanes(lanes, types.int64, fill), emit


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    """NaN wins, as in torch."""
    larger = builder.select(builder.fcmp_ordered(">", b, a), b, a)
    return builder.select(builder.fcmp_ordered("ord", b, b), larger, b)


def _equal(builder: Any, a: Any, b: Any) -> Any:
    return builder.uitofp(builder.fcmp_ordered("==", a, b), a.type)


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, "llvm.fmuladd.{}", a.type, a.type, a, b, c)


def _lane_by_lane(function: Any, instruction: Callable, operands: int = 2) -> Any:
    """Give `function` a meaning in kernels: lanes first, then lanes or scalars."""

    @type_callable(function)
    def infer(_: Any) -> Any:
        return lambda a, b=None, c=None: a if isinstance(a, Lanes) else None

    @lower_builtin(function, Lanes, *[types.Any] * (operands - 1))
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs, kind = zip(arguments, signature.args, strict=True), signature.return_type
        return instruction(builder, *[_as_lanes(context, builder, *pair, kind) for pair in pairs])


def maximum(a: Any, b: Any) -> Any:
    """The larger in each lane, or NaN. For kernels only, as are the next two."""


def equal(a: Any, b: Any) -> Any:
    """1 in the lanes that are equal, and 0 in the others."""


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the CPU has it."""


_lane_by_lane(operator.add, _add)
_lane_by_lane(operator.mul, lambda builder, a, b: builder.fmul(a, b))
_lane_by_lane(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_lane_by_lane(maximum, _maximum)
_lane_by_lane(equal, _equal)
_lane_by_lane(multiply_add, _multiply_add, operands=3)


def _across_lanes(instruction: Callable) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        while half := vector.type.count // 2:
            low, high = (list(range(start, start + half)) for start in (0, half))
            halves = _shuffle(builder, vector, low), _shuffle(builder, vector, high)
            vector = instruction(builder, *halves)
        return builder.extract_element(vector, I32(0))

    return emit


@intrinsic
def lane_sum(_: Any, lanes: Any) -> Any:
    return lanes.dtype(lanes), _across_lanes(_add)


@intrinsic
def lane_maximum(_: Any, lanes: Any) -> Any:
    return lanes.dtype(lanes), _across_lanes(_maximum)
