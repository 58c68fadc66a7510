"""The colour of each label, in BED9 and in pictures."""

import colorsys
from collections.abc import Sequence

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
_FIRST = [
    (0, 114, 178),
    (230, 159, 0),
    (0, 158, 115),
    (204, 121, 167),
    (86, 180, 233),
    (213, 94, 0),
    (240, 228, 66),
]
_GOLDEN = (5**0.5 - 1) / 2  # steps of this around the circle of hues leave the widest gaps


def default_color(index: int) -> tuple[int, ...]:
    if index < len(_FIRST):
        return _FIRST[index]
    lightness = (0.28, 0.75, 0.5)[index % 3]
    return tuple(round(255 * part) for part in colorsys.hls_to_rgb(index * _GOLDEN % 1, lightness, 0.6))


def label_colors(labels: Sequence[str], colors: Sequence[Sequence[int]] | None) -> dict[str, tuple[int, ...]]:
    """The states' distinct labels in order, each with its first state's colour or else a default."""
    chosen: dict[str, tuple[int, ...]] = {}
    for state, label in enumerate(labels):
        if label not in chosen:
            chosen[label] = default_color(len(chosen)) if colors is None else tuple(map(int, colors[state]))
    return chosen
