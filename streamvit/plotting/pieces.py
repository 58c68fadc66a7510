"""The one form in which every kind of result reaches the picture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

Color = tuple[int, ...]


class Piece(NamedTuple):
    """Some intervals of one sequence, with whatever the result says about them."""

    name: str
    starts: np.ndarray
    stops: np.ndarray
    lanes: np.ndarray | None = None  # (n,) each one's label, as an index in the legend
    values: np.ndarray | None = None  # (n,) one posterior each, or (n, k) with a posterior per state
    value_lanes: np.ndarray | None = None  # (k,) those states' labels


@dataclass
class Legend:
    """The labels met so far. A label's lane is its place among them."""

    lanes: dict[str, int] = field(default_factory=dict)
    colors: dict[str, Color] = field(default_factory=dict)
    ranks: dict[str, int] = field(default_factory=dict)  # the model's order, where it is known
    value_title: str = "posterior"

    def lane(self, label: str) -> int:
        return self.lanes.setdefault(label, len(self.lanes))

    def adopt(self, labels: Sequence[str], colors: Sequence[Color] | None) -> np.ndarray:
        """Learn a model's order and colours, given per state, and return each state's lane."""
        for state, label in enumerate(labels):
            self.ranks.setdefault(label, len(self.ranks))
            if colors is not None and state < len(colors):
                self.colors.setdefault(label, colors[state])
        return np.array([self.lane(label) for label in labels], np.int64)


Pieces = Iterator[Piece]
