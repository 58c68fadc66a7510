"""From a profile to a figure: a lane per label, and the posterior below."""

import heapq
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamvit.io.catalogue import natural_order
from streamvit.io.sinks.palette import default_color
from streamvit.plotting.pieces import Legend
from streamvit.plotting.profile import Profile

INCHES = 10.0  # the figure's width; more pixels only make it sharper
MOST_FILLED = 50  # beyond this many lanes they become the rows of an image
FLOOR = 0.18  # the least height in its lane of a label that occurs at all
LIGHTEST = 0.75  # paler colours, such as the white of a quiescent state, are darkened until they show
INK, FAINT, PAPER = "#333333", "#888888", "#f3f3f3"
FONT = 8


def draw(profile: Profile, legend: Legend, title: str, width: int) -> Figure:
    """A figure that is `width` pixels wide."""
    labels = list(legend.lanes)
    for histogram in profile.states, profile.posteriors, profile.curve:
        histogram.extend(profile.extent, 1 if histogram is profile.curve else len(labels))
    names, colors, order = _lanes(legend, profile.states.merge)
    lanes_height = np.clip(0.19 * len(order), min(0.38 * len(order), 1.9), 0.19 * MOST_FILLED)
    panels = [
        (paint, height)
        for paint, height, histogram in [
            (_states, lanes_height if len(order) <= MOST_FILLED else 5.0, profile.states),
            (_posteriors, 1.1, profile.posteriors),
            (_curve, 1.1, profile.curve),
        ]
        if histogram
    ]
    heights = [height for _, height in panels]
    figure = Figure((INCHES, sum(heights) + 0.85), dpi=width / INCHES, layout="constrained")
    grid = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (paint, _) in zip(grid, panels, strict=True):
        paint(axes, profile, names, colors, order)
        if paint is not _states:
            axes.set_ylabel(legend.value_title, fontsize=FONT, color=INK)
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.tick_params(labelsize=FONT, colors=INK, length=2.5)
        axes.tick_params(bottom=axes is grid[-1])
        axes.spines["bottom"].set_visible(axes is grid[-1])
    place = _coordinates(grid[-1], profile) if len(profile.sequences) == 1 else _sequences(grid, profile)
    title = f"{_shown(title, 60)}, {place}" if title else place
    grid[0].set_title(title, loc="left", fontsize=FONT + 1, color=INK, parse_math=False)
    return figure


def _shown(text: str, most: int = 28) -> str:
    """A user's text, short enough to fit and with no character that XML forbids."""
    text = "".join(letter if letter.isprintable() else "?" for letter in text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[len(text) - most // 2 + 1 :]}"


def _lanes(legend: Legend, merge: int) -> tuple[list[str], np.ndarray, list[int]]:
    """Each lane's name and colour, and their order from the top."""
    names = list(legend.lanes)[:: 1 << merge]
    keys = [(legend.ranks.get(name, len(legend.ranks)), natural_order(name)) for name in names]
    order = sorted(range(len(names)), key=keys.__getitem__)
    colors = np.empty((len(names), 3))
    for row, lane in enumerate(order):
        color = (
            np.array(legend.colors.get(names[lane]) or default_color(row * (len(order) <= MOST_FILLED))) / 255
        )
        colors[lane] = color * LIGHTEST / max(color @ [0.3, 0.59, 0.11], LIGHTEST)
    return [_shown(name) for name in names], colors, order


def _states(axes: Axes, profile: Profile, names: list[str], colors: np.ndarray, order: list[int]) -> None:
    edges, shares, _, _ = profile.states.columns(profile.extent)
    shares = np.nan_to_num(shares[:, order].T)
    relative = shares / np.maximum(shares.max(axis=1, keepdims=True), 1e-300)
    heights = np.where(shares > 0, FLOOR + (1 - FLOOR) * relative, 0.0)
    rows = np.arange(len(order))
    if len(order) <= MOST_FILLED:
        for row, lane in enumerate(order):
            axes.axhspan(row - 0.42, row + 0.42, color=PAPER, linewidth=0, zorder=0)
            _fill(axes, edges, row + 0.42, row + 0.42 - 0.84 * heights[row], colors[lane])
        totals = axes.secondary_yaxis("right")
        totals.set_ticks(rows, [_percent(total) for total in profile.states.totals[order]])
        totals.tick_params(labelsize=FONT - 1, colors=FAINT, length=0)
        totals.spines["right"].set_visible(False)
    else:
        image = 1 - np.sqrt(heights)[:, :, None] * (1 - colors[order][:, None, :])
        axes.pcolorfast(edges, np.arange(len(order) + 1) - 0.5, image)
        rows = rows[:: -(-len(rows) // 25)]
    axes.set_yticks(rows, [names[order[row]] for row in rows], parse_math=False)
    axes.set_ylim(len(order) - 0.5, -0.5)


def _posteriors(axes: Axes, profile: Profile, names: list[str], colors: np.ndarray, order: list[int]) -> None:
    edges, means, _, _ = profile.posteriors.columns(profile.extent)
    below = np.zeros(len(means))
    rising = np.argsort(profile.posteriors.totals, kind="stable")
    for lane in rising:  # the commonest label is a pale backdrop, against which the others stand as peaks
        above = below + np.nan_to_num(means[:, lane])
        _fill(axes, edges, below, above, 0.75 + 0.25 * colors[lane] if lane == rising[-1] else colors[lane])
        below = above
    axes.set(ylim=(0, 1), yticks=[0, 0.5, 1])


def _curve(axes: Axes, profile: Profile, names: list[str], colors: np.ndarray, order: list[int]) -> None:
    edges, means, lowest, highest = profile.curve.columns(profile.extent)
    _fill(axes, edges, lowest, highest, "#c4cfdb")
    axes.stairs(means[:, 0], edges, baseline=None, color="#27425f", linewidth=0.7)
    if np.nanmin(lowest) >= 0 and np.nanmax(highest) <= 1.001:
        axes.set(ylim=(-0.03, 1.03), yticks=[0, 0.5, 1])


def _fill(axes: Axes, edges: np.ndarray, below: Any, above: np.ndarray, color: Any) -> None:
    # Without antialiasing a column is whole pixels, so a thin one keeps its full colour.
    axes.stairs(above, edges, baseline=below, fill=True, color=color, linewidth=0, antialiased=False)


def _percent(share: float) -> str:
    return "<0.01%" if 0 < share < 1e-4 else f"{100 * share:.{1 if share >= 0.01 else 2}f}%"


def _coordinates(axes: Axes, profile: Profile) -> str:
    """Number the axis of one sequence, and say which part of it that is."""
    ((name, (_, first, last)),) = profile.sequences.items()
    ticks = ticker.MaxNLocator(8, integer=True, steps=[1, 2, 2.5, 5, 10]).tick_values(first, last)
    places = [int(tick) for tick in ticks if first <= tick <= last]
    axes.set_xticks([place - first for place in places], [f"{place:,}" for place in places])
    axes.set_xlim(0, profile.extent)
    return f"{_shown(name, 40)}:{first + 1:,}-{last:,}"


def _sequences(grid: np.ndarray, profile: Profile) -> str:
    """Name as many sequences as have room, the longest first, and say how many there are."""
    lengths = {name: last - first for name, (_, first, last) in profile.sequences.items()}
    longest = heapq.nlargest(200, lengths, key=lengths.__getitem__)
    ticks: dict[float, str] = {}
    borders = set()
    for name in longest:
        offset, length = profile.sequences[name][0], lengths[name]
        wide = length > profile.extent / 200
        if wide:
            borders |= {offset, offset + length}
        if wide or length >= lengths[longest[0]] / 4:
            middle = offset + length / 2
            if all(abs(middle - other) > profile.extent / 75 for other in ticks):
                ticks[middle] = _shown(name, 16)
    for axes in grid:
        inner = sorted(borders - {0, profile.extent})
        axes.vlines(inner, 0, 1, transform=axes.get_xaxis_transform(), color=INK, linewidth=0.4)
    room = np.diff(sorted(ticks)).min(initial=profile.extent) / profile.extent
    upright = max(map(len, ticks.values())) + 1 > 110 * room
    grid[-1].set_xticks(list(ticks), list(ticks.values()), rotation=90 * upright, parse_math=False)
    grid[-1].set_xlim(0, profile.extent)
    figure = grid[-1].figure
    figure.set_figheight(figure.get_figheight() + 0.06 * upright * max(map(len, ticks.values())))
    return f"{len(profile.sequences):,} sequences, total length {profile.extent:,}"
