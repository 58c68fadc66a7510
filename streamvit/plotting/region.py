"""Regions as genome browsers write them."""

import re
from decimal import Decimal
from typing import NamedTuple

from streamvit.errors import StreamvitError

FAR = 1 << 60
_NUMBER = r"(\d[\d,_]{0,23}(?:\.\d{1,9})?) ?([kmg]?)(?:bp?)?"
_RANGE = re.compile(rf"\s*{_NUMBER}\s*(?:(?:[-\u2013]|\.\.)\s*(?:{_NUMBER})?)?\s*", re.IGNORECASE | re.ASCII)


class Region(NamedTuple):
    """Coordinates [start, stop) of one sequence, counted from 0. No name stands for every sequence."""

    name: str | None = None
    start: int | None = None  # None: from where the result begins
    stop: int = FAR


def readings(text: str | None) -> list[Region]:
    """What a user's text may mean, the better reading first: a name can itself end like `:1-20`."""
    if text is None:
        return [Region()]
    if not isinstance(text, str):
        raise StreamvitError(f"region is {text!r}. Write it like chr1 or chr1:1-2,000,000.")
    name, _, span = text.rpartition(":")
    match = _RANGE.fullmatch(span)
    if not match or not (name or match[3]):  # a range alone is for a result with one sequence
        return [Region(text)]
    start = max(0, _number(match[1], match[2]) - 1)
    stop = _number(match[3], match[4]) if match[3] else FAR
    return [Region(text), Region(name.strip() or None, start, stop)]


def _number(digits: str, unit: str) -> int:
    scale = 1000 ** " kmg".index(unit.lower() or " ")
    return min(FAR, int(Decimal(re.sub("[,_]", "", digits)) * scale))
