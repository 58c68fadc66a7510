"""Split lines of text into cells, and read the plain numbers among them."""

import numpy as np

from streamvit.kernels.compiled import inlined, kernel

NUMBER, ABSENT, OTHER, REPEATED = 0, 1, 2, 3  # what a cell holds; REPEATED is OTHER, equal to the cell above
UNCLOSED = -1  # in place of a row's number of cells, when a quote is left open
NEWLINE, TAB, SPACE, QUOTE, PLUS, MINUS, ZERO, NINE = b'\n\t "+-09'
_POWERS = np.array([float(10**power) for power in range(23)])


@inlined
def _number(text: np.ndarray, at: int, stop: int, point: int) -> float:
    """The value of a decimal without an exponent, or NaN if it is anything else or has too many digits.

    The digits and the power of ten are both exact in float64, so their quotient is correctly rounded.
    """
    sign = -1.0 if text[at] == MINUS else 1.0
    if text[at] == MINUS or text[at] == PLUS:
        at += 1
    whole, digits, before_point = 0, 0, -1
    for index in range(at, stop):
        byte = int(text[index])
        if ZERO <= byte <= NINE and digits < 18:
            whole = whole * 10 + (byte - ZERO)
            digits += 1
        elif byte == point and before_point < 0:
            before_point = digits
        else:
            return np.nan
    if digits == 0 or whole > 1 << 53:
        return np.nan
    return sign * whole if before_point < 0 else sign * whole / _POWERS[digits - before_point]


@inlined
def _skip_blanks(text: np.ndarray, at: int, separator: int) -> int:
    while text[at] == SPACE or (text[at] == TAB and separator != TAB):
        at += 1
    return at


@inlined
def _cell(text: np.ndarray, at: int, separator: int) -> tuple[int, int, int]:
    """The cell that begins at `at`: its start and stop without quotes or padding, and what follows it.

    The stop is UNCLOSED if the line ends inside quotes.
    """
    start, quoted = at, text[at] == QUOTE
    inside = False
    while text[at] != NEWLINE:
        if quoted and text[at] == QUOTE:
            inside = not inside
        elif not inside and (text[at] == separator or (text[at] == TAB and separator == SPACE)):
            break
        at += 1
    stop = at
    while stop > start and (text[stop - 1] == SPACE or text[stop - 1] == TAB):
        stop -= 1
    if inside:
        return start, UNCLOSED, at
    if quoted and text[stop - 1] == QUOTE:
        return start + 1, stop - 1, at
    return start, stop, at


@inlined
def _same(text: np.ndarray, start: int, stop: int, other: int, other_stop: int) -> bool:
    same = stop - start == other_stop - other
    while same and start < stop:
        same = text[start] == text[other]
        start, other = start + 1, other + 1
    return same


@kernel
def split_cells(
    text: np.ndarray,
    at: int,
    separator: int,
    point: int,
    slots: np.ndarray,
    shapes: np.ndarray,
    spans: np.ndarray,
    numbers: np.ndarray,
    kinds: np.ndarray,
) -> tuple[int, int]:
    """Make a row of each line from `at` on, until the text or the room ends. Returns the rows and the place.

    text       (bytes,)      whole lines, the last one ended too
    separator                SPACE stands for any run of spaces and tabs
    slots      (columns,)    where among the c wanted cells each column goes, or -1
    shapes     (rows, 3)     out: where the line begins, its cells, and its cells up to the last filled one
    spans      (rows, c, 2)  out: each cell's start and stop
    numbers    (rows, c)     out: NaN unless the kind is NUMBER
    kinds      (rows, c)     out

    A blank line has no cells.
    """
    row = 0
    while at < len(text) and row < len(shapes):
        shapes[row, 0] = at
        for slot in range(kinds.shape[1]):
            spans[row, slot, 0] = spans[row, slot, 1] = at
            numbers[row, slot] = np.nan
            kinds[row, slot] = ABSENT
        cells = filled = 0
        at = _skip_blanks(text, at, separator)
        more = text[at] != NEWLINE
        while more:
            start, stop, at = _cell(text, at, separator)
            if stop == UNCLOSED:
                cells = filled = UNCLOSED
                break
            slot = slots[cells] if cells < len(slots) else -1
            cells += 1
            if stop > start:
                filled = cells
            if stop > start and slot >= 0:
                spans[row, slot, 0], spans[row, slot, 1] = start, stop
                numbers[row, slot] = _number(text, start, stop, point)
                if not np.isnan(numbers[row, slot]):
                    kinds[row, slot] = NUMBER
                elif row and _same(text, start, stop, spans[row - 1, slot, 0], spans[row - 1, slot, 1]):
                    kinds[row, slot] = REPEATED
                else:
                    kinds[row, slot] = OTHER
            more = text[at] != NEWLINE
            if more:
                at = _skip_blanks(text, at + 1, separator)
                more = separator != SPACE or text[at] != NEWLINE
        while text[at] != NEWLINE:
            at += 1
        shapes[row, 1], shapes[row, 2] = cells, filled
        at += 1
        row += 1
    return row, at
