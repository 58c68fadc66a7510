"""Finding where a path's label changes, and printing the segments between as BED."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from streamvit.kernels.compiled import inlined, kernel

STRIDE = 32  # states compared at once
MILLION = 1_000_000
BED4, BED_WITH_MEAN, BED9, BEDGRAPH = range(4)
WIDEST_NUMBERS = 100  # bytes in a line besides its name, label and colour

_TAB, _NEWLINE, _POINT, _ZERO = b"\t\n.0"


@intrinsic
def _all_within(_typing: Any, path: Any, at: Any, low: Any, span: Any) -> Any:
    """Whether the STRIDE states from `at` all lie in [low, low + span], by one vector comparison."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, index, *bounds = arguments
        vector = ir.VectorType(bounds[0].type, STRIDE)
        first_lane = ir.Constant(ir.VectorType(ir.IntType(32), STRIDE), None)
        singles = [builder.insert_element(vector(None), bound, ir.IntType(32)(0)) for bound in bounds]
        lows, spans = (builder.shuffle_vector(single, single, first_lane) for single in singles)
        data = context.make_array(signature.args[0])(context, builder, array).data
        states = builder.load(builder.bitcast(builder.gep(data, [index]), vector.as_pointer()), align=1)
        outside = builder.icmp_unsigned(">", builder.sub(states, lows), spans)
        return builder.icmp_unsigned(
            "==", builder.bitcast(outside, ir.IntType(STRIDE)), ir.IntType(STRIDE)(0)
        )

    return types.boolean(path, types.int64, path.dtype, path.dtype), generate


@kernel
def label_changes(
    path: np.ndarray, label: int, labels: np.ndarray, lows: np.ndarray, spans: np.ndarray, cuts: np.ndarray
) -> tuple[int, int]:
    """List the positions whose label differs from the one before, until `cuts` is nearly full.

    path         (n,)  contiguous
    label              the label before the first position
    labels       (k,)  each state's
    lows, spans  (k,)  the states from lows[s] to lows[s] + spans[s] include s, and share its label
    cuts         (m,)  out; m is at least STRIDE

    Returns how many cuts it found, in how many positions. Comparing with a range of states, not with one,
    keeps the pace when the state changes at every step under one label, as in a dinucleotide model.
    """
    n, at, count = len(path), 0, 0
    while at < n and count + STRIDE <= len(cuts):
        stop = min(at + STRIDE, n)
        for t in range(at, stop):
            here = labels[path[np.uint64(t)]]
            if here != label:
                cuts[count] = t
                count += 1
                label = here
        at = stop
        low, span = lows[path[at - 1]], spans[path[at - 1]]
        while at + STRIDE <= n and _all_within(path, at, low, span):  # type: ignore[call-arg]
            at += STRIDE
    return count, at


@inlined
def _digits(out: np.ndarray, at: int, number: int, width: int) -> int:
    rest, ten = np.uint64(number), np.uint64(10)
    for place in range(at + width - 1, at - 1, -1):
        out[np.uint64(place)] = np.uint64(_ZERO) + rest % ten
        rest //= ten
    return at + width


@inlined
def _integer(out: np.ndarray, at: int, number: int) -> int:
    """A tab, and a number that is not negative."""
    out[at] = _TAB
    width, bound = 1, 10
    while number >= bound and width < 19:
        width, bound = width + 1, bound * 10
    return _digits(out, at + 1, number, width)


@inlined
def _text(out: np.ndarray, at: int, texts: np.ndarray, offsets: np.ndarray, index: int) -> int:
    for place in range(offsets[index], offsets[index + 1] - 1):
        out[np.uint64(at)] = texts[np.uint64(place)]
        at += 1
    return at


@kernel
def bed_lines(
    segments: np.ndarray,
    style: int,
    names: np.ndarray,
    name_offsets: np.ndarray,
    texts: np.ndarray,
    text_offsets: np.ndarray,
    out: np.ndarray,
) -> int:
    """Print a line per segment, and return the number of bytes. `out` has room for them.

    segments  (m, 5)  name's index, start, end, label's index, probability in millionths
    names     bytes   each followed by one spare byte; name i starts at name_offsets[i]
    texts     bytes   likewise: label 0, its colour, label 1, its colour...
    """
    at = 0
    for row in range(len(segments)):
        label, millionths = segments[row, 3], segments[row, 4]
        at = _text(out, at, names, name_offsets, segments[row, 0])
        for column in range(2 if style == BED9 else 1):  # BED9 has the range, then a text, twice
            if column:
                at = _integer(out, at, (millionths + 500) // 1000)
                out[at], out[at + 1] = _TAB, _POINT
                at += 2
            for side in range(1, 3):
                at = _integer(out, at, segments[row, side])
            if style != BEDGRAPH:
                out[at] = _TAB
                at = _text(out, at + 1, texts, text_offsets, 2 * label + column)
        if style in (BED_WITH_MEAN, BEDGRAPH):
            out[at], out[at + 1], out[at + 2] = _TAB, _ZERO + millionths // MILLION, _POINT
            at = _digits(out, at + 3, millionths, 6)
        out[at] = _NEWLINE
        at += 1
    return at
