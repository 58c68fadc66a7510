"""The names, labels and colours of states."""

import re
from collections import Counter
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from streamvit.errors import ModelError
from streamvit.model.checks import listed, shown

MAX_STATES = 65_000
MAX_NAME = 1_000

Color = tuple[int, int, int]

# What would break a line of BED, and halves of surrogate pairs, which no file can hold.
_UNWRITABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def check_state_count(k: int) -> None:
    """Refuse a model with no states, or with more than a path's dtype can tell apart."""
    if not 1 <= k <= MAX_STATES:
        raise ModelError(f"the model has {k:,} states. Give it between 1 and {MAX_STATES:,}.")


def state_names(states: Any, k: int) -> tuple[str, ...]:
    """Distinct names, by default the states' indexes."""
    names = _texts(range(k) if states is None else states, "states", k)
    if len(set(names)) < k:
        repeated = Counter(names).most_common(1)[0][0]
        raise ModelError(
            f"states lists {repeated!r} more than once. Name each state differently; labels may repeat."
        )
    return names


def state_labels(labels: Any, states: tuple[str, ...]) -> tuple[str, ...]:
    """What BED calls each state, by default its name."""
    return states if labels is None else _texts(labels, "labels", len(states))


def state_colors(colors: Any, states: tuple[str, ...], labels: tuple[str, ...]) -> tuple[Color, ...] | None:
    """A colour per state, from a list or from a mapping of state names or labels."""
    if colors is None:
        return None
    if isinstance(colors, Mapping):
        known = {*states, *labels}
        for key in colors:
            if key not in known:
                raise ModelError(f"colors has {shown(key)}, which is no state or label. Correct its name.")
        colors = [colors.get(state, colors.get(label)) for state, label in zip(states, labels, strict=True)]
    colors = one_per_state(listed(colors, "colors"), "colors", len(states))
    return tuple(
        color(value, f"the colour of state {state!r}") for value, state in zip(colors, states, strict=True)
    )


def name(value: Any, what: str) -> str:
    """Text that can stand in a field of BED, from text or a whole number."""
    text = str(value) if isinstance(value, str) or _whole(value) else ""
    if not text.strip() or len(text) > MAX_NAME or _UNWRITABLE.search(text):
        raise ModelError(
            f"{what} is {shown(value)}. Give text of 1 to {MAX_NAME:,} characters, "
            "without tabs, line breaks or other control characters."
        )
    return text


def color(value: Any, what: str) -> Color:
    """Red, green and blue from "#ff8000", "255,128,0" or three integers."""
    parts = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(parts, str):
        if re.fullmatch("#[0-9a-fA-F]{6}", parts):
            parts = list(bytes.fromhex(parts[1:]))
        elif match := re.fullmatch(",".join([" *([0-9]{1,3}) *"] * 3), parts):
            parts = list(map(int, match.groups()))
    if isinstance(parts, list | tuple) and len(parts) == 3 and all(_whole(p) and 0 <= p < 256 for p in parts):
        return int(parts[0]), int(parts[1]), int(parts[2])
    raise ModelError(f'{what} is {shown(value)}. Write it like "#ff8000", "255,128,0" or [255, 128, 0].')


def one_per_state(values: Any, what: str, k: int) -> Any:
    """The same values, if there are k of them."""
    if len(values) != k:
        raise ModelError(f"{what} has {len(values):,} entries for {k:,} states. Give one per state.")
    return values


def _whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _texts(values: Any, what: str, k: int) -> tuple[str, ...]:
    values = one_per_state(listed(values, what), what, k)
    return tuple(name(value, f"{what}, entry {index}") for index, value in enumerate(values))
