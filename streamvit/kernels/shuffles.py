"""Vector instructions that move values between lanes and memory: lookups and transpositions."""

from typing import Any

from llvmlite import ir
from numba import types

from streamvit.kernels.vector import AVX2, AVX512, I32, I64, Vector, address, call, instruction, shuffle, wide

PERMUTED = 32 if AVX512 else 8 if AVX2 else 0  # the longest row that `pick` holds in registers


@instruction
def load_words(array: Any, index: Any, stride: Any, width: Any) -> Any:
    """Per lane, the eight bytes of a uint8 array at index + lane * stride."""
    vector = Vector(types.int64, width.literal_value)

    def emit(context: Any, builder: Any, data: Any, i: Any, step: Any, _: Any) -> Any:
        x = ir.Constant(vector.llvm, ir.Undefined)
        for lane in range(vector.width):
            word = builder.load(address(context, builder, array, data, i, I64), align=1)
            x, i = builder.insert_element(x, word, I32(lane)), builder.add(i, step)
        return x

    return vector, emit


@instruction
def store_words(array: Any, index: Any, stride: Any, vector: Any) -> Any:
    """The reverse of `load_words`."""

    def emit(context: Any, builder: Any, data: Any, i: Any, step: Any, x: Any) -> Any:
        for lane in range(vector.width):
            word = builder.extract_element(x, I32(lane))
            builder.store(word, address(context, builder, array, data, i, I64), align=1)
            i = builder.add(i, step)

    return types.void, emit


def _transposer(streaming: bool) -> Any:
    def define(source: Any, first: Any, pitch: Any, target: Any, index: Any, stride: Any) -> Any:
        def emit(context: Any, builder: Any, data: Any, i: Any, gap: Any, out: Any, j: Any, step: Any) -> Any:
            eight, rows = ir.VectorType(context.get_data_type(source.dtype), 8), []
            for _ in range(8):
                rows.append(builder.load(address(context, builder, source, data, i, eight), align=1))
                i = builder.add(i, gap)
            for _ in range(3):
                orders = [[half + x // 2 + 8 * (x % 2) for x in range(8)] for half in (0, 4)]
                rows = [shuffle(builder, rows[r], rows[r + 4], order) for r in range(4) for order in orders]
            for row in rows:
                place = address(context, builder, target, out, j, eight)
                stored = builder.store(row, place, align=64 if streaming else 1)
                if streaming:
                    stored.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))
                j = builder.add(j, step)

        return types.void, emit

    return instruction(define)


# (source, first, pitch, target, index, stride): 8 x 8 values, whose rows lie `pitch` and `stride` apart.
# The second writes past the cache. Its target rows must start on cache lines, and `fence` must follow.
transpose, transpose_streaming = _transposer(False), _transposer(True)


@instruction
def fence() -> Any:
    """Make streamed values visible to other threads."""
    return types.void, lambda _, builder: builder.fence("seq_cst") and None


@instruction
def prefetch(array: Any, index: Any) -> Any:
    """Start to load the cache line of array[index], which need not exist."""

    def emit(context: Any, builder: Any, data: Any, i: Any) -> Any:
        line = address(context, builder, array, data, i, ir.IntType(8))
        call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(3), I32(1))

    return types.void, emit


def _gather(context: Any, builder: Any, array: Any, data: Any, base: Any, places: list[Any]) -> Any:
    x = ir.Constant(Vector(wide(array.dtype), len(places)).llvm, ir.Undefined)
    start = address(context, builder, array, data, base, context.get_data_type(array.dtype))
    for lane, place in enumerate(places):
        value = builder.load(builder.gep(start, [place]))
        x = builder.insert_element(x, context.cast(builder, value, array.dtype, wide(array.dtype)), I32(lane))
    return x


def _elements(builder: Any, x: Any) -> list[Any]:
    return [builder.extract_element(x, I32(lane)) for lane in range(x.type.count)]


@instruction
def gather(array: Any, index: Any, which: Any) -> Any:
    """Per lane, array[index + which]."""
    vector = Vector(wide(array.dtype), which.width)
    return vector, lambda c, b, data, i, x: _gather(c, b, array, data, i, _elements(b, x))


@instruction
def fetch(array: Any, index: Any, places: Any, first: Any, width: Any) -> Any:
    """array[index + places[first : first + width]], for narrow unsigned places."""
    vector = Vector(wide(array.dtype), width.literal_value)

    def emit(context: Any, builder: Any, data: Any, i: Any, listed: Any, j: Any, _: Any) -> Any:
        start = address(context, builder, places, listed, j, context.get_data_type(places.dtype))
        which = [builder.load(builder.gep(start, [I64(lane)])) for lane in range(vector.width)]
        return _gather(context, builder, array, data, i, [builder.zext(place, I64) for place in which])

    return vector, emit


def _permute_avx512(builder: Any, rows: list[Any], which: Any) -> Any:
    if len(rows) == 1:
        return call(builder, "llvm.x86.avx512.permvar.di.512", which.type, rows[0], which)
    if len(rows) == 2:
        return call(builder, "llvm.x86.avx512.vpermi2var.q.512", which.type, rows[0], which, rows[1])
    high = builder.icmp_signed("!=", builder.and_(which, ir.Constant(which.type, 16)), which.type(None))
    return builder.select(
        high, _permute_avx512(builder, rows[2:], which), _permute_avx512(builder, rows[:2], which)
    )


def _permute_avx2(builder: Any, rows: list[Any], which: Any) -> Any:
    """AVX2 permutes eight 32-bit values, so the low and the high halves are looked up apart.

    They are looked up in the order in which one instruction can pair them again.
    """
    eight, sixteen, order = ir.VectorType(I32, 8), ir.VectorType(I32, 16), [0, 1, 4, 5, 2, 3, 6, 7]
    halves, indexes = builder.bitcast(rows[0], sixteen), builder.bitcast(which, sixteen)
    indexes = shuffle(builder, indexes, indexes, [2 * lane for lane in order])
    tables = [shuffle(builder, halves, halves, range(h, 16, 2)) for h in (0, 1)]
    low, high = (call(builder, "llvm.x86.avx2.permd", eight, table, indexes) for table in tables)
    return builder.bitcast(shuffle(builder, low, high, [i + h for i in order for h in (0, 8)]), which.type)


@instruction
def pick(table: Any, index: Any, which: Any, size: Any) -> Any:
    """Per lane, table[index + the low byte of which], in a row whose size is a multiple of 8.

    A row that fits in registers is permuted there, which is several times faster than a gather.
    """
    vector, count = Vector(table.dtype, which.width), size.literal_value // 8
    permute = _permute_avx512 if AVX512 else _permute_avx2

    def emit(context: Any, builder: Any, data: Any, i: Any, x: Any, _: Any) -> Any:
        if not 0 < 8 * count <= PERMUTED:
            places = _elements(builder, builder.and_(x, ir.Constant(x.type, 255)))
            return _gather(context, builder, table, data, i, places)
        first = address(context, builder, table, data, i, ir.VectorType(I64, 8))
        rows = [builder.load(builder.gep(first, [I64(row)]), align=8) for row in range(count)]
        parts = [
            permute(builder, rows, shuffle(builder, x, x, range(lane, lane + 8)))
            for lane in range(0, vector.width, 8)
        ]
        while len(parts) > 1:
            order = range(2 * parts[0].type.count)
            parts = [shuffle(builder, a, b, order) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return builder.bitcast(parts[0], vector.llvm)

    return vector, emit
