"""ChromHMM's model files, and its files of labels and colours.

A model has a header that counts its states and marks, then a probability on each line:

    probinit         state                     p
    transitionprobs  state  state              p
    emissionprobs    state  index  mark  0|1   p

States count from 1 and marks from 0.
"""

import io
import itertools
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from streamvit.errors import ModelError
from streamvit.model.checks import check_sums, shown
from streamvit.model.emissions import Bernoulli
from streamvit.model.names import Color, check_state_count, color, name

_HEADER = re.compile(r"\s*([0-9]{1,9})[ \t]+([0-9]{1,9})\b")
_MISSING = 2  # how ChromHMM writes a mark that was not measured
_FIELDS = {
    "probinit": "state probability",
    "transitionprobs": "state state probability",
    "emissionprobs": "state index mark 0|1 probability",
}

Entry = tuple[Any, ...]  # the kind of line, then its indexes as the file counts them


def is_model(text: str) -> bool:
    """Whether text begins as ChromHMM's models do."""
    return bool(_HEADER.match(text))


def parse_model(text: str) -> dict[str, Any]:
    """Arguments for `HMM`. The states are named E1, E2, ..., and the marks are matched to inputs by name."""
    header = _HEADER.match(text)
    assert header is not None
    k, mark_count = int(header[1]), int(header[2])
    check_state_count(k)
    if not mark_count:
        raise ModelError("the header counts 0 marks. Its first two fields count the states and the marks.")
    values: dict[Entry, float] = {}
    marks: dict[int, str] = {}
    for number, line in itertools.islice(_lines(text), 1, None):
        try:
            entry, value = _entry(line, k, mark_count, marks)
            if entry in values:
                raise ModelError(f"{_words(entry)} is repeated. Keep one.")
        except ModelError as error:
            raise ModelError(f"line {number:,}: {error}") from None
        values[entry] = value

    states = range(1, k + 1)
    start = _table(values, "probinit", states)
    transitions = _table(values, "transitionprobs", states, states)
    emitted = _table(values, "emissionprobs", states, range(mark_count), range(2))
    check_sums(
        emitted.sum(axis=2).ravel(),
        lambda row: f"emissionprobs for state {row // mark_count + 1} and mark {marks[row % mark_count]}",
    )
    columns = [marks[index] for index in range(mark_count)]
    return {
        "states": [f"E{state}" for state in states],
        "start": start,
        "transitions": transitions,
        "emissions": Bernoulli(emitted[:, :, 1], columns=columns, missing=[_MISSING]),
    }


def parse_labels(text: str, states: tuple[str, ...]) -> list[str]:
    """A label for each state. One that the file leaves out keeps its name."""
    labels = _by_state(text, states, name)
    return [labels.get(index, state) for index, state in enumerate(states)]


def parse_colors(text: str, states: tuple[str, ...]) -> list[Color]:
    """A colour for each state."""
    colors = _by_state(text, states, color)
    for index, state in enumerate(states):
        if index not in colors:
            raise ModelError(f"state {state} has no colour. Add a line like: {index + 1}, a tab, 255,128,0")
    return [colors[index] for index in range(len(states))]


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, numbered from 1 and stripped."""
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if stripped := line.strip():
            yield number, stripped


def _entry(line: str, k: int, mark_count: int, marks: dict[int, str]) -> tuple[Entry, float]:
    """What one line sets, and to what. A mark's name goes into `marks`."""
    kind, *fields = [field.strip() for field in line.split("\t" if "\t" in line else None, 6)]
    if kind not in _FIELDS:
        raise ModelError(f"{shown(kind)} is not in a ChromHMM model. Lines start with {', '.join(_FIELDS)}.")
    if len(fields) != len(_FIELDS[kind].split()):
        raise ModelError(f"{shown(line)} has {len(fields) + 1} fields. Write: {kind} {_FIELDS[kind]}")
    *indexes, value = fields
    if kind == "emissionprobs":
        state, index, mark, present = indexes
        column = _index(index, "the mark's index", 0, mark_count - 1)
        if marks.setdefault(column, mark) != mark:
            raise ModelError(f"mark {column} is {shown(mark)}, but was {shown(marks[column])}. Use one name.")
        where = [_index(state, "the state", 1, k), column, _index(present, "the mark's value", 0, 1)]
    else:
        where = [_index(state, "the state", 1, k) for state in indexes]
    return (kind, *where), _probability(value)


def _index(field: str, what: str, least: int, most: int) -> int:
    if not re.fullmatch("[0-9]{1,9}", field) or not least <= int(field) <= most:
        raise ModelError(f"{what} is {shown(field)}. Give a whole number from {least} to {most}.")
    return int(field)


def _probability(field: str) -> float:
    try:
        value = float(field)
    except ValueError:
        value = math.nan
    # ChromHMM's own sums can leave a certainty a few bits above 1.
    if not 0 <= value <= 1 + 1e-9:
        raise ModelError(f"the probability is {shown(field)}. Give a number from 0 to 1, like 0.25.")
    return min(value, 1.0)


def _table(values: dict[Entry, float], kind: str, *axes: range) -> np.ndarray:
    """Every entry of one kind. The first that is missing stops it, however much the header promised."""
    shape = tuple(map(len, axes))
    # itertools.product holds each axis whole, and no axis can be filled past the number of entries.
    entries = itertools.product([kind], *(axis[: len(values) + 1] for axis in axes))
    try:
        return np.reshape([values[entry] for entry in entries], shape)
    except KeyError as error:
        raise ModelError(
            f"there is no line for {_words(error.args[0])}. The file may be cut short: copy it again."
        ) from None


def _unquoted(field: str) -> str:
    """A spreadsheet puts quotes round a field with commas, such as a colour."""
    return field[1:-1].replace('""', '"') if len(field) > 1 and field[0] == field[-1] == '"' else field


def _words(entry: Entry) -> str:
    return " ".join(map(str, entry))


def _by_state(text: str, states: tuple[str, ...], convert: Callable[[str, str], Any]) -> dict[int, Any]:
    """Lines of a state, by its name or its number from 1, and a value."""
    indexes = {key: index for index in range(len(states)) for key in (f"{index + 1}", f"E{index + 1}")}
    indexes |= {state: index for index, state in enumerate(states)}
    found: dict[int, Any] = {}
    for number, line in _lines(text):
        if line.startswith("#"):
            continue
        fields = re.split("\t" if "\t" in line else "[ ,;]", line, maxsplit=1)
        state, *rest = (_unquoted(field.strip()) for field in fields)
        if state not in indexes or not rest:
            raise ModelError(
                f"line {number:,} is {shown(line)}. Give a state from 1 to {len(states)}, a tab and a value."
            )
        if indexes[state] in found:
            raise ModelError(f"line {number:,}: state {state} is repeated. Keep one.")
        found[indexes[state]] = convert(rest[0], f"line {number:,}: the value")
    if not found:
        raise ModelError("the file is empty. Give a state, a tab and a value on each line.")
    return found
