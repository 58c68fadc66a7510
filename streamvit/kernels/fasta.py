"""The FASTA scanner: text in, letters and headers out."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from streamvit.kernels.compiled import kernel

WIDTH = 64  # the bytes copied at once; both buffers need this much room past their end
LONGEST_HEADER = 1 << 20

LINE_START, IN_LETTERS, IN_COMMENT = range(3)
FINE, BAD_BYTE, NO_NAME, LONG_HEADER = range(4)

_TAB, _LF, _CR, _SPACE, _SEMICOLON, _HEADER = b"\t\n\r ;>"


def _lower_copy(typing: Any, text: Any, i: Any, letters: Any, j: Any) -> Any:
    """Copy WIDTH bytes from text[i:] to letters[j:], and count the letters that they begin with."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, word = ir.VectorType(ir.IntType(8), WIDTH), ir.IntType(WIDTH)

        def address(which: int) -> Any:
            data = context.make_array(signature.args[which])(context, builder, arguments[which]).data
            return builder.bitcast(builder.gep(data, [arguments[which + 1]]), vector.as_pointer())

        values = builder.load(address(0), align=1)
        builder.store(values, address(2), align=1)
        # Compared as signed, the bytes past ASCII lie below the space too.
        stops = builder.or_(
            builder.icmp_signed("<=", values, vector([_SPACE] * WIDTH)),
            builder.icmp_signed("==", values, vector([_HEADER] * WIDTH)),
        )
        return builder.cttz(builder.bitcast(stops, word), ir.IntType(1)(0))

    return types.int64(text, types.int64, letters, types.int64), generate


_copy_letters: Any = intrinsic(_lower_copy)


@kernel
def scan(
    text: np.ndarray, size: int, mode: int, letters: np.ndarray, names: np.ndarray, marks: np.ndarray
) -> tuple[int, int, int, int, int, int, int]:
    """Scan text[:size], stopping early at a fault, an unfinished header, or when `marks` is full.

    mode     where in a line the text begins
    letters  out: the records' letters, end to end
    names    out: each header's first word and a line feed
    marks    (h, 4) out, for each header: the letters and the line feeds before it, its start, its end

    Returns the fault, the mode reached, and the counts of bytes used, line feeds, letters, headers
    and bytes of names. Where the text is split changes nothing.
    """
    i = lines = count = headers = named = 0
    fault = FINE
    while i < size:
        byte = text[i]
        if byte in (_LF, _CR):
            mode = LINE_START
            lines += byte == _LF
            i += 1
        elif mode == IN_COMMENT or byte in (_SPACE, _TAB):
            i += 1
        elif mode == LINE_START and byte == _SEMICOLON:
            mode = IN_COMMENT
        elif _SPACE < byte < 128 and byte != _HEADER:
            mode = IN_LETTERS
            run = WIDTH
            while run == WIDTH:
                run = min(_copy_letters(text, i, letters, count), size - i)
                i += run
                count += run
        elif mode == LINE_START and byte in (0xEF, 0xBB, 0xBF):  # a byte-order mark, also after `cat`
            i += 1
        elif mode == LINE_START and byte == _HEADER:
            end = first = i + 1
            while end < size and text[end] != _LF and text[end] != _CR:
                end += 1
            while first < end and text[first] <= _SPACE:
                first += 1
            if end - i > LONGEST_HEADER:
                fault = LONG_HEADER
            elif first == end < size:
                fault = NO_NAME
            if fault != FINE or end == size or headers == len(marks):
                break
            while text[first] > _SPACE:
                names[named] = text[first]
                named += 1
                first += 1
            names[named] = _LF
            named += 1
            marks[headers, 0], marks[headers, 1], marks[headers, 2], marks[headers, 3] = count, lines, i, end
            headers += 1
            i = end
        else:
            fault = BAD_BYTE
            break
    return fault, mode, i, lines, count, headers, named
