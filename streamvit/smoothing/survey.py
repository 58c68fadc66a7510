"""One pass over the inputs, in flat memory, to learn what kind of emissions they need."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamvit.errors import BadObservation, InputError, ModelError
from streamvit.io.source import Source
from streamvit.model import emissions
from streamvit.model.emissions.alphabet import AMBIGUOUS_BASES, as_words, is_text
from streamvit.model.emissions.builtin import BuiltIn

KINDS = ("categorical", "bernoulli", "gaussian", "poisson", "negative_binomial", "binomial")
MOST_SYMBOLS = 65_535
WINDOW = 512  # the sample is made of runs of this many neighbours
_SAMPLE_LENGTH = 1 << 17
_BLOCK_CELLS = 1 << 20
_NOT_LETTERS = np.r_[0, 128:256]


class Survey:
    """An evenly spread sample of the observations, with their features' names or their whole alphabet."""

    def __init__(self, kind: str, sources: Iterable[Source], exposure: bool) -> None:
        if kind not in KINDS:
            raise ModelError(f"{kind!r} emissions cannot be made from data. Choose from {', '.join(KINDS)}.")
        if exposure and kind not in ("poisson", "negative_binomial"):
            raise ModelError(f"{kind} emissions take no exposure. Use poisson or negative_binomial.")
        self.kind = kind
        self._exposure = exposure
        self._columns: tuple[str, ...] | None = None
        self._width = 0
        self._words: Counter[str] = Counter()
        self._symbols = 0
        self.sample = _spread_sample(self._checked_blocks(sources))

    def blank(self, k: int) -> BuiltIn:
        """Emissions whose k states are alike and rule nothing out."""
        if self.kind == "categorical":
            alphabet = self._alphabet() if self._words else None
            symbols = self._symbols if alphabet is None else len(alphabet)
            if not symbols:
                raise InputError("Every observation is missing, so there is nothing to fit. Check the input.")
            return emissions.Categorical(np.full((k, symbols), 1 / symbols), alphabet)
        pooled = self._plain()
        for _ in range(2):  # a Gaussian's variance is precise only once its mean is near
            pooled = pooled.refit(pooled.statistics(self.sample, np.ones((len(self.sample), 1))), 1.0)
        return pooled.take(np.zeros(k, int))

    def _plain(self) -> Any:
        """One state of the right shape, with arbitrary parameters."""
        features = self._width - self._exposure
        if not features:
            raise InputError("An exposure needs a column of its own. Give the counts, then the exposures.")
        ones = np.ones((1, features) if features > 1 else 1)
        match self.kind:
            case "categorical":
                return emissions.Categorical(np.full((1, MOST_SYMBOLS), 1 / MOST_SYMBOLS))
            case "bernoulli":
                return emissions.Bernoulli(ones / 2, self._columns)
            case "gaussian":
                return emissions.Gaussian(ones, ones)
            case "poisson":
                return emissions.Poisson(ones, self._exposure)
            case "negative_binomial":
                return emissions.NegativeBinomial(ones, ones, self._exposure)
        return emissions.Binomial([0.5])

    def _checked_blocks(self, sources: Iterable[Source]) -> Iterator[np.ndarray]:
        """Every observation, as (n, width), with marks in the first input's order."""
        probe = None
        for source in sources:
            start = 0
            while len(block := source.read(start, start + _BLOCK_CELLS // (self._width or WINDOW))):
                block = block.reshape(len(block), -1)
                if probe is None:
                    self._width = block.shape[1]
                    self._columns = source.columns if self.kind == "bernoulli" else None
                    probe = self._plain()
                try:
                    block = self._in_order(block, source.columns)
                    self._note(block, probe)
                except BadObservation as error:
                    position = start + error.position
                    raise BadObservation(position, error.problem, source.place(position)) from None
                yield block
                start += len(block)
                source.release(start)

    def _in_order(self, block: np.ndarray, names: tuple[str, ...] | None) -> np.ndarray:
        if not self._columns or not names or names == self._columns:
            return block
        for name in self._columns:
            if name not in names:
                raise BadObservation(
                    0, f"there is no mark {name!r}, as in the first input. Give each the same."
                )
        return block[:, [names.index(name) for name in self._columns]]

    def _note(self, block: np.ndarray, probe: BuiltIn) -> None:
        """Check a block, and add its symbols to those seen."""
        if self.kind == "categorical" and is_text(block) and block.shape[1] == 1:
            self._words.update(_word_counts(block.ravel()))
        elif self.kind == "categorical":
            table = probe.tabulate(block)
            assert table is not None
            top = table.codes.max(initial=0, where=table.codes != np.uint16(MOST_SYMBOLS))
            self._symbols = max(self._symbols, int(top) + 1)
        elif probe.tabulate(block) is None:
            probe.log_likelihood(block)
        if len(self._words) > MOST_SYMBOLS:
            raise BadObservation(0, f"there are over {MOST_SYMBOLS:,} different words. Merge the rare ones.")
        if self._words and self._symbols:
            raise BadObservation(0, "some inputs hold letters and others numbers. Give inputs of one kind.")

    def _alphabet(self) -> str | list[str]:
        if not all(len(word) == 1 and word.isascii() for word in self._words):
            return sorted(self._words)
        letters = {word.upper() for word in self._words}
        doubtful = sum(count for word, count in self._words.items() if word.upper() not in "ACGTUN")
        for bases in ("ACGT", "ACGU"):
            # Coin tosses, H and T, are within the IUPAC codes too.
            nucleic = letters <= set(bases + AMBIGUOUS_BASES) and len(letters & set(bases)) > 1
            if nucleic and doubtful < 0.1 * self._words.total():
                return bases
        return "".join(sorted(letters))


def _word_counts(text: np.ndarray) -> dict[str, int]:
    if text.dtype == "S1":
        counts = np.bincount(text.view(np.uint8), minlength=256)
        if counts[_NOT_LETTERS].any():
            position = int(np.isin(text.view(np.uint8), _NOT_LETTERS).argmax())
            raise BadObservation(
                position, f"the byte {text.view(np.uint8)[position]} is not a letter. Remove it."
            )
        return {chr(byte): int(counts[byte]) for byte in np.flatnonzero(counts)}
    words, counts = np.unique(as_words(text), return_counts=True)
    return {word: count for word, count in zip(words.tolist(), counts.tolist(), strict=True) if word}


def _spread_sample(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Every stride-th window, with the stride doubled whenever that comes to too much."""
    parts: list[np.ndarray] = []
    stride, seen, kept = 1, 0, 0
    for block in blocks:
        limit = max(2 * WINDOW, min(_SAMPLE_LENGTH, _BLOCK_CELLS // block.shape[1]))
        period = stride * WINDOW
        for first in range(-(seen % period), len(block), period):
            if len(window := block[max(first, 0) : max(first + WINDOW, 0)]):
                parts.append(window.copy())
                kept += len(window)
        seen += len(block)
        while kept > limit:
            parts = [np.concatenate(parts)[np.arange(kept) // WINDOW % 2 == 0]]
            stride, kept = 2 * stride, len(parts[0])
    if not parts:
        raise InputError("The inputs are empty, so there is nothing to fit. Give some observations.")
    return np.concatenate(parts)
