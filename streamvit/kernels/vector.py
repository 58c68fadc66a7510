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


def instruction(define: Callable[..., Any]) -> Any:
    """An intrinsic from a function of argument types that returns (result type, emit).

    `emit` gets numba's context, the builder and the arguments' values.
    """

    def typed(_: Any, *kinds: Any) -> Any:
        result, emit = define(*kinds)
        return result(*kinds), lambda context, builder, _, values: emit(context, builder, *values)

    by_arity = {
        0: lambda _: typed(_),
        1: lambda _, a: typed(_, a),
        2: lambda _, a, b: typed(_, a, b),
        3: lambda _, a, b, c: typed(_, a, b, c),
        4: lambda _, a, b, c, d: typed(_, a, b, c, d),
        5: lambda _, a, b, c, d, e: typed(_, a, b, c, d, e),
        6: lambda _, a, b, c, d, e, f: typed(_, a, b, c, d, e, f),
    }
    definition = by_arity[define.__code__.co_argcount]
    definition.__module__ = define.__module__  # by which the cache knows the sources of a kernel
    return intrinsic(prefer_literal=True)(definition)


def wide(scalar: types.Type) -> types.Type:
    return types.float64 if isinstance(scalar, types.Float) else types.int64


def shuffle(builder: Any, x: Any, y: Any, order: Any) -> Any:
    return builder.shuffle_vector(x, y, ir.Constant(ir.VectorType(I32, len(order)), list(order)))


def spread(context: Any, builder: Any, value: Any, kind: types.Type, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(vector.llvm, ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.element), I32(0))
    return shuffle(builder, first, empty, [0] * vector.width)


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def address(context: Any, builder: Any, kind: Any, array: Any, index: Any, pointee: Any) -> Any:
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
        x, y = values[0], spread(context, builder, values[1], other, vector)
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


@instruction
def splat(value: Any, width: Any) -> Any:
    """A vector of one value."""
    vector = Vector(wide(value), width.literal_value)
    return vector, lambda context, builder, x, _: spread(context, builder, x, value, vector)


@instruction
def counting(width: Any) -> Any:
    """0, 1, 2, ..."""
    vector = Vector(types.int64, width.literal_value)
    return vector, lambda *_: ir.Constant(vector.llvm, list(range(vector.width)))


@instruction
def load(array: Any, index: Any, width: Any) -> Any:
    """array[index : index + width]. Narrow integers are taken as unsigned."""
    vector = Vector(wide(array.dtype), width.literal_value)

    def emit(context: Any, builder: Any, data: Any, at: Any, _: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), vector.width)
        x = builder.load(address(context, builder, array, data, at, stored), align=1)
        return x if stored == vector.llvm else builder.zext(x, vector.llvm)

    return vector, emit


@instruction
def store(array: Any, index: Any, vector: Any) -> Any:
    """array[index : index + width] = vector. A narrow integer array gets the low bits."""

    def emit(context: Any, builder: Any, data: Any, at: Any, x: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), vector.width)
        x = x if stored == vector.llvm else builder.trunc(x, stored)
        builder.store(x, address(context, builder, array, data, at, stored), align=1)

    return types.void, emit


@instruction
def at(array: Any, index: Any) -> Any:
    """array[index] as int64 or float64, without the test for a negative index."""

    def emit(context: Any, builder: Any, data: Any, i: Any) -> Any:
        x = builder.load(address(context, builder, array, data, i, context.get_data_type(array.dtype)))
        return context.cast(builder, x, array.dtype, wide(array.dtype))

    return wide(array.dtype), emit


def _extreme(comparison: str) -> Any:
    def define(vector: Any, other: Any) -> Any:
        def emit(context: Any, builder: Any, x: Any, y: Any) -> Any:
            y = spread(context, builder, y, other, vector)
            compare = builder.fcmp_ordered if vector.element == types.float64 else builder.icmp_signed
            return builder.select(compare(comparison, y, x), y, x)

        return vector, emit

    return instruction(define)


larger, smaller = _extreme(">"), _extreme("<")  # a NaN in the second argument is passed over


@instruction
def larger_as_floats(vector: Any, other: Any) -> Any:
    """`larger` for integers that have the bits of positive floats, which sort the same way.

    It is one instruction even on a CPU that has no maximum of int64.
    """
    floats = Vector(types.float64, vector.width).llvm

    def emit(_: Any, builder: Any, *values: Any) -> Any:
        name = f"llvm.maxnum.v{vector.width}f64"
        result = call(builder, name, floats, *(builder.bitcast(x, floats) for x in values))
        result.fastmath.add("nnan")
        return builder.bitcast(result, vector.llvm)

    return vector, emit


@instruction
def where(mask: Any, chosen: Any, other: Any) -> Any:
    """Per element, `chosen` if the mask is set, else `other`. One of the two may be a scalar."""
    vector = chosen if isinstance(chosen, Vector) else other
    return vector, lambda c, b, m, x, y: b.select(
        m, spread(c, b, x, chosen, vector), spread(c, b, y, other, vector)
    )


@instruction
def any_of(mask: Any) -> Any:
    bits = ir.IntType(mask.width)
    return types.boolean, lambda _, builder, x: builder.icmp_unsigned("!=", builder.bitcast(x, bits), bits(0))


@instruction
def bits_of(mask: Any) -> Any:
    """The mask as a number, whose lowest bit is its first element."""
    return types.int64, lambda _, builder, x: builder.zext(builder.bitcast(x, ir.IntType(mask.width)), I64)


@instruction
def lowest_bit(number: Any) -> Any:
    return types.int64, lambda _, builder, x: builder.cttz(x, I1(0))


@instruction
def largest(vector: Any) -> Any:
    """The largest element of a vector that holds no NaN."""
    name = (
        "llvm.vector.reduce.fmax.v{}f64"
        if vector.element == types.float64
        else "llvm.vector.reduce.smax.v{}i64"
    )
    return vector.element, lambda _, builder, x: call(builder, name.format(vector.width), x.type.element, x)


@instruction
def total_of(vector: Any) -> Any:
    """The sum of a vector of floats, in any order."""

    def emit(_: Any, builder: Any, x: Any) -> Any:
        while (half := x.type.count // 2) > 0:
            x = builder.fadd(
                shuffle(builder, x, x, range(half)), shuffle(builder, x, x, range(half, 2 * half))
            )
        return builder.extract_element(x, I32(0))

    return types.float64, emit


@instruction
def push_bits(word: Any, vector: Any, count: Any) -> Any:
    """Shift `word` down by `count` bits, with the low bits of `vector` entering at the top."""
    return word, lambda c, b, x, y, n: call(
        b, f"llvm.fshr.v{word.width}i64", x.type, y, x, spread(c, b, n, count, word)
    )


@instruction
def multiply_add(total: Any, vector: Any, factor: Any) -> Any:
    """total + vector * factor, fused where the CPU can."""
    return total, lambda c, b, z, x, y: call(
        b, f"llvm.fmuladd.v{total.width}f64", z.type, x, spread(c, b, y, factor, total), z
    )


@instruction
def nearest(vector: Any) -> Any:
    """Round to whole numbers, halves to even."""
    return vector, lambda _, builder, x: call(builder, f"llvm.rint.v{vector.width}f64", x.type, x)


@instruction
def to_floats(vector: Any) -> Any:
    result = Vector(types.float64, vector.width)
    return result, lambda _, builder, x: builder.sitofp(x, result.llvm)


@instruction
def recast(vector: Any) -> Any:
    """The bits of floats as integers, or the reverse."""
    result = Vector(types.int64 if vector.element == types.float64 else types.float64, vector.width)
    return result, lambda _, builder, x: builder.bitcast(x, result.llvm)


@instruction
def combine_rows(rows: Any, count: Any, weights: Any, first: Any, group: Any, width: Any) -> Any:
    """Set the `group` rows from count + first on to weighted sums of the first `count` rows.

    The weights, (count, group), begin at first * count. The sums stay in registers while the rows are read.
    """
    row, size = Vector(types.float64, width.literal_value), group.literal_value

    def emit(context: Any, builder: Any, data: Any, n: Any, factors: Any, j: Any, *_: Any) -> Any:
        sums = [cgutils.alloca_once_value(builder, ir.Constant(row.llvm, -0.0)) for _ in range(size)]
        with cgutils.for_range(builder, n) as loop:
            place = builder.mul(loop.index, I64(row.width))
            x = builder.load(address(context, builder, rows, data, place, row.llvm), align=8)
            place = builder.add(builder.mul(j, n), builder.mul(loop.index, I64(size)))
            line = address(context, builder, weights, factors, place, F64)
            for column, total in enumerate(sums):
                factor = builder.load(builder.gep(line, [I64(column)]))
                terms = x, spread(context, builder, factor, types.float64, row), builder.load(total)
                builder.store(call(builder, f"llvm.fmuladd.v{row.width}f64", row.llvm, *terms), total)
        target = address(
            context, builder, rows, data, builder.mul(builder.add(n, j), I64(row.width)), row.llvm
        )
        for column, total in enumerate(sums):
            builder.store(builder.load(total), builder.gep(target, [I64(column)]), align=8)

    return types.void, emit
