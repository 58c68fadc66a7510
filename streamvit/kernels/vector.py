"""A SIMD vector type for kernels. LLVM splits it into whatever registers the CPU has.

Elements are int64, float64 or booleans. The arithmetic, bit and comparison operators work elementwise,
and a scalar on the right is spread over the vector. Arrays are flat, and indexes are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 32
FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
AVX512, AVX2 = "+avx512f" in FEATURES, "+avx2" in FEATURES

I1, I32, I64, F64 = ir.IntType(1), ir.IntType(32), ir.IntType(64), ir.DoubleType()


class Vector(types.Type):
    def __init__(self, element: types.Type, width: int = LANES) -> None:
        self.element, self.width = element, width
        super().__init__(f"Vector({element}, {width})")

    @property
    def llvm(self) -> ir.VectorType:
        return ir.VectorType({"bool": I1, "int64": I64, "float64": F64}[self.element.name], self.width)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.llvm)


def _instruction(define: Callable[..., Any]) -> Any:
    """An intrinsic from a function of argument types that returns (result type, emit).

    `emit` gets numba's context, the builder and the arguments' values.
    """

    def typed(_: Any, *kinds: Any) -> Any:
        result, emit = define(*kinds)
        return result(*kinds), lambda context, builder, _, values: emit(context, builder, *values)

    by_arity = {
        1: lambda _, a: typed(_, a),
        2: lambda _, a, b: typed(_, a, b),
        3: lambda _, a, b, c: typed(_, a, b, c),
        4: lambda _, a, b, c, d: typed(_, a, b, c, d),
        5: lambda _, a, b, c, d, e: typed(_, a, b, c, d, e),
    }
    return intrinsic(prefer_literal=True)(by_arity[define.__code__.co_argcount])


def _wide(scalar: types.Type) -> types.Type:
    return types.float64 if isinstance(scalar, types.Float) else types.int64


def _shuffle(builder: Any, x: Any, y: Any, order: Any) -> Any:
    return builder.shuffle_vector(x, y, ir.Constant(ir.VectorType(I32, len(order)), list(order)))


def _spread(context: Any, builder: Any, value: Any, kind: types.Type, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(vector.llvm, ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.element), I32(0))
    return _shuffle(builder, first, empty, [0] * vector.width)


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, pointee: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _operator(symbol: Any, on_integers: str, on_floats: str = "") -> None:
    """Define an operator by its LLVM instructions. Those that are not words are comparisons."""
    compares = not on_integers.isidentifier()

    @type_callable(symbol)
    def result(_: Any) -> Any:
        def typer(x: Any, y: Any) -> Any:
            if isinstance(x, Vector):
                return Vector(types.boolean, x.width) if compares else x
            return None

        return typer

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, other = signature.args
        x, y = values[0], _spread(context, builder, values[1], other, vector)
        floats = vector.element == types.float64
        if compares:
            return (builder.fcmp_ordered if floats else builder.icmp_signed)(on_integers, x, y)
        return getattr(builder, on_floats if floats else on_integers)(x, y)

    for other in (Vector, types.Number):
        lower_builtin(symbol, Vector, other)(emit)


_operator(operator.add, "add", "fadd")
_operator(operator.sub, "sub", "fsub")
_operator(operator.mul, "mul", "fmul")
_operator(operator.truediv, "sdiv", "fdiv")
_operator(operator.and_, "and_")
_operator(operator.or_, "or_")
_operator(operator.xor, "xor")
_operator(operator.lshift, "shl")
_operator(operator.rshift, "lshr")  # shifts zeros in
_operator(operator.gt, ">")
_operator(operator.ge, ">=")
_operator(operator.lt, "<")
_operator(operator.eq, "==")
_operator(operator.ne, "!=")


@_instruction
def splat(value: Any, width: Any) -> Any:
    """A vector of one value."""
    vector = Vector(_wide(value), width.literal_value)
    return vector, lambda context, builder, x, _: _spread(context, builder, x, value, vector)


@_instruction
def counting(width: Any) -> Any:
    """0, 1, 2, ..."""
    vector = Vector(types.int64, width.literal_value)
    return vector, lambda *_: ir.Constant(vector.llvm, list(range(vector.width)))


@_instruction
def load(array: Any, index: Any, width: Any) -> Any:
    """array[index : index + width]. Narrow integers are taken as unsigned."""
    vector = Vector(_wide(array.dtype), width.literal_value)

    def emit(context: Any, builder: Any, data: Any, at: Any, _: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), vector.width)
        x = builder.load(_address(context, builder, array, data, at, stored), align=1)
        return x if stored == vector.llvm else builder.zext(x, vector.llvm)

    return vector, emit


@_instruction
def store(array: Any, index: Any, vector: Any) -> Any:
    """array[index : index + width] = vector. A narrow integer array gets the low bits."""

    def emit(context: Any, builder: Any, data: Any, at: Any, x: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), vector.width)
        x = x if stored == vector.llvm else builder.trunc(x, stored)
        builder.store(x, _address(context, builder, array, data, at, stored), align=1)

    return types.void, emit


@_instruction
def at(array: Any, index: Any) -> Any:
    """array[index] as int64 or float64, without the test for a negative index."""

    def emit(context: Any, builder: Any, data: Any, i: Any) -> Any:
        x = builder.load(_address(context, builder, array, data, i, context.get_data_type(array.dtype)))
        return context.cast(builder, x, array.dtype, _wide(array.dtype))

    return _wide(array.dtype), emit


@_instruction
def load_words(array: Any, index: Any, stride: Any) -> Any:
    """Per lane, the eight bytes of a uint8 array at index + lane * stride."""
    vector = Vector(types.int64)

    def emit(context: Any, builder: Any, data: Any, i: Any, step: Any) -> Any:
        x = ir.Constant(vector.llvm, ir.Undefined)
        for lane in range(LANES):
            word = builder.load(_address(context, builder, array, data, i, I64), align=1)
            x, i = builder.insert_element(x, word, I32(lane)), builder.add(i, step)
        return x

    return vector, emit


@_instruction
def store_words(array: Any, index: Any, stride: Any, vector: Any) -> Any:
    """The reverse of `load_words`."""

    def emit(context: Any, builder: Any, data: Any, i: Any, step: Any, x: Any) -> Any:
        for lane in range(LANES):
            word = builder.extract_element(x, I32(lane))
            builder.store(word, _address(context, builder, array, data, i, I64), align=1)
            i = builder.add(i, step)

    return types.void, emit


@_instruction
def transpose(source: Any, first: Any, target: Any, index: Any, stride: Any) -> Any:
    """Write eight vectors from `source` as eight values per lane, at index + lane * stride."""

    def emit(context: Any, builder: Any, data: Any, i: Any, out: Any, j: Any, step: Any) -> Any:
        eight = ir.VectorType(context.get_data_type(source.dtype), 8)
        start = _address(context, builder, source, data, i, eight)
        for group in range(LANES // 8):
            rows = [
                builder.load(builder.gep(start, [I64(row * LANES // 8 + group)]), align=8) for row in range(8)
            ]
            for _ in range(3):
                rows = [
                    _shuffle(
                        builder, rows[row], rows[row + 4], [half + x // 2 + 8 * (x % 2) for x in range(8)]
                    )
                    for row in range(4)
                    for half in (0, 4)
                ]
            for row in rows:
                builder.store(row, _address(context, builder, target, out, j, eight), align=8)
                j = builder.add(j, step)

    return types.void, emit


def _gather(context: Any, builder: Any, array: Any, data: Any, base: Any, which: Any) -> Any:
    element = context.get_data_type(array.dtype)
    x = ir.Constant(Vector(_wide(array.dtype)).llvm, ir.Undefined)
    start = _address(context, builder, array, data, base, element)
    for lane in range(LANES):
        value = builder.load(builder.gep(start, [builder.extract_element(which, I32(lane))]))
        x = builder.insert_element(
            x, context.cast(builder, value, array.dtype, _wide(array.dtype)), I32(lane)
        )
    return x


@_instruction
def gather(array: Any, index: Any, which: Any) -> Any:
    """Per lane, array[index + which]."""
    return Vector(_wide(array.dtype)), lambda c, b, data, i, x: _gather(c, b, array, data, i, x)


def _permute_avx512(builder: Any, rows: list[Any], which: Any) -> Any:
    if len(rows) == 1:
        return _call(builder, "llvm.x86.avx512.permvar.di.512", which.type, rows[0], which)
    if len(rows) == 2:
        return _call(builder, "llvm.x86.avx512.vpermi2var.q.512", which.type, rows[0], which, rows[1])
    high = builder.icmp_signed("!=", builder.and_(which, ir.Constant(which.type, 16)), which.type(None))
    return builder.select(
        high, _permute_avx512(builder, rows[2:], which), _permute_avx512(builder, rows[:2], which)
    )


def _permute_avx2(builder: Any, rows: list[Any], which: Any) -> Any:
    """AVX2 permutes eight 32-bit values, so the low and the high halves are looked up apart."""
    eight = ir.VectorType(I32, 8)
    halves, which = builder.bitcast(rows[0], ir.VectorType(I32, 16)), builder.bitcast(which, eight)
    which = _shuffle(builder, which, which, [0, 0, 2, 2, 4, 4, 6, 6])
    low, high = (
        _call(
            builder,
            "llvm.x86.avx2.permd",
            eight,
            _shuffle(builder, halves, halves, range(half, 16, 2)),
            which,
        )
        for half in (0, 1)
    )
    return builder.bitcast(_shuffle(builder, low, high, [0, 9, 2, 11, 4, 13, 6, 15]), ir.VectorType(I64, 4))


@_instruction
def pick(table: Any, index: Any, which: Any, size: Any) -> Any:
    """Per lane, table[index + the low byte of which], in a row whose size is a multiple of 8.

    A row that fits in registers is permuted there, which is several times faster than a gather.
    """
    vector, count = Vector(table.dtype), size.literal_value // 8
    width, permute = (8, _permute_avx512) if AVX512 else (4, _permute_avx2)

    def emit(context: Any, builder: Any, data: Any, i: Any, x: Any, _: Any) -> Any:
        if not 0 < count <= (4 if AVX512 else 1 if AVX2 else 0):
            return _gather(context, builder, table, data, i, builder.and_(x, ir.Constant(x.type, 255)))
        first = _address(context, builder, table, data, i, ir.VectorType(I64, 8))
        rows = [builder.load(builder.gep(first, [I64(row)]), align=8) for row in range(count)]
        parts = [
            permute(builder, rows, _shuffle(builder, x, x, range(lane, lane + width)))
            for lane in range(0, LANES, width)
        ]
        while len(parts) > 1:
            order = range(2 * parts[0].type.count)
            parts = [_shuffle(builder, a, b, order) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return builder.bitcast(parts[0], vector.llvm)

    return vector, emit


def _extreme(comparison: str) -> Any:
    def define(vector: Any, other: Any) -> Any:
        def emit(context: Any, builder: Any, x: Any, y: Any) -> Any:
            y = _spread(context, builder, y, other, vector)
            compare = builder.fcmp_ordered if vector.element == types.float64 else builder.icmp_signed
            return builder.select(compare(comparison, y, x), y, x)

        return vector, emit

    return _instruction(define)


larger, smaller = _extreme(">"), _extreme("<")  # a NaN in the second argument is passed over


@_instruction
def where(mask: Any, chosen: Any, other: Any) -> Any:
    """Per element, `chosen` if the mask is set, else `other`. One of the two may be a scalar."""
    vector = chosen if isinstance(chosen, Vector) else other
    return vector, lambda c, b, m, x, y: b.select(
        m, _spread(c, b, x, chosen, vector), _spread(c, b, y, other, vector)
    )


@_instruction
def any_of(mask: Any) -> Any:
    bits = ir.IntType(mask.width)
    return types.boolean, lambda _, builder, x: builder.icmp_unsigned("!=", builder.bitcast(x, bits), bits(0))


@_instruction
def largest(vector: Any) -> Any:
    """The largest element of a vector that holds no NaN."""
    name = (
        "llvm.vector.reduce.fmax.v{}f64"
        if vector.element == types.float64
        else "llvm.vector.reduce.smax.v{}i64"
    )
    return vector.element, lambda _, builder, x: _call(builder, name.format(vector.width), x.type.element, x)


@_instruction
def total_of(vector: Any) -> Any:
    """The sum of a vector of floats, in any order."""

    def emit(_: Any, builder: Any, x: Any) -> Any:
        while (half := x.type.count // 2) > 0:
            x = builder.fadd(
                _shuffle(builder, x, x, range(half)), _shuffle(builder, x, x, range(half, 2 * half))
            )
        return builder.extract_element(x, I32(0))

    return types.float64, emit


@_instruction
def push_bits(word: Any, vector: Any, count: Any) -> Any:
    """Shift `word` down by `count` bits, with the low bits of `vector` entering at the top."""
    return word, lambda c, b, x, y, n: _call(
        b, f"llvm.fshr.v{word.width}i64", x.type, y, x, _spread(c, b, n, count, word)
    )


@_instruction
def multiply_add(total: Any, vector: Any, factor: Any) -> Any:
    """total + vector * factor, fused where the CPU can."""
    return total, lambda c, b, z, x, y: _call(
        b, f"llvm.fmuladd.v{total.width}f64", z.type, x, _spread(c, b, y, factor, total), z
    )


@_instruction
def nearest(vector: Any) -> Any:
    """Round to whole numbers, halves to even."""
    return vector, lambda _, builder, x: _call(builder, f"llvm.rint.v{vector.width}f64", x.type, x)


@_instruction
def to_integers(vector: Any) -> Any:
    """Whole floats within range, as int64."""
    result = Vector(types.int64, vector.width)
    return result, lambda _, builder, x: builder.fptosi(x, result.llvm)


@_instruction
def to_floats(vector: Any) -> Any:
    result = Vector(types.float64, vector.width)
    return result, lambda _, builder, x: builder.sitofp(x, result.llvm)


@_instruction
def recast(vector: Any) -> Any:
    """The bits of floats as integers, or the reverse."""
    result = Vector(types.int64 if vector.element == types.float64 else types.float64, vector.width)
    return result, lambda _, builder, x: builder.bitcast(x, result.llvm)
