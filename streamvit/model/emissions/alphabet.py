"""Letters and words as symbol indexes."""

from collections.abc import Sequence

import numpy as np

from streamvit.errors import BadObservation, ModelError
from streamvit.kernels.symbols import KEYS, encode_letters
from streamvit.model.emissions.builtin import TREAT_AS_MISSING

AMBIGUOUS_BASES = "NRYSWKMBDHV"
_UNKNOWN = 255


class Alphabet:
    """Symbol i has the code i, and missing data the code after the last symbol's."""

    def __init__(self, symbols: Sequence[str], missing: Sequence[str]) -> None:
        self._symbols = symbols
        self._either_case = len({symbol.lower() for symbol in symbols}) == len(symbols)
        self._codes = {self._fold(symbol): code for code, symbol in enumerate(symbols)}
        for word in missing:
            if self._fold(word) in self._codes:
                raise ModelError(f"{word!r} is in both emissions.alphabet and emissions.missing. Remove one.")
        if {symbol.upper() for symbol in symbols} in (set("ACGT"), set("ACGU")):
            missing = [*AMBIGUOUS_BASES, *AMBIGUOUS_BASES.lower(), *missing]
        self._codes |= {self._fold(word): len(symbols) for word in missing}

        self._lookup = np.full(256, _UNKNOWN, np.uint8)
        self._keys = self._case_bit = 0
        if len(symbols) < _UNKNOWN:
            self._lookup[:128] = [self._codes.get(self._fold(chr(byte)), _UNKNOWN) for byte in range(128)]
        common = [self._fold(word) for word in [*symbols, *missing[:1]]][:KEYS]
        if len(symbols) <= KEYS and all(len(word) == 1 and word.isascii() for word in common):
            self._keys = int.from_bytes("".join(common).ljust(KEYS, common[0]).encode(), "little")
            self._case_bit = 0x20 if self._either_case and all(map(str.isalpha, common)) else 0

    def _fold(self, word: str) -> str:
        return word.lower() if self._either_case else word

    def encode(self, text: np.ndarray) -> np.ndarray:
        """The codes of (n,) contiguous letters or words."""
        if text.dtype == "U1" and text.view(np.uint32).max(initial=0) < 128:
            text = text.view(np.uint32).astype(np.uint8).view("S1")
        if text.dtype == "S1":
            codes = np.empty(len(text), np.uint8)
            if (
                encode_letters(text.view(np.uint8), self._lookup, self._keys, self._case_bit, codes)
                < _UNKNOWN
            ):
                return codes
        return self._encode_words(text)

    def _encode_words(self, text: np.ndarray) -> np.ndarray:
        words, which = np.unique(as_words(text), return_inverse=True)
        codes = np.array([self._codes.get(self._fold(word), -1) for word in words.tolist()], int)
        if text.dtype != "S1":
            codes[words == ""] = len(self._symbols)  # an empty cell of a table
        if (codes < 0).any():
            position = int(np.argmax(codes[which] < 0))
            symbols = self._symbols if isinstance(self._symbols, str) else ", ".join(self._symbols)
            raise BadObservation(
                position,
                f"{str(words[which[position]])!r:.60} is not in the alphabet "
                f"{symbols if len(symbols) <= 80 else symbols[:77] + '...'}.\n{TREAT_AS_MISSING}",
            )
        return codes.astype(np.min_scalar_type(len(self._symbols)))[which]


def is_text(block: np.ndarray) -> bool:
    """Whether a block holds letters or words."""
    kind = block.dtype.kind
    return kind in "SUT" or (kind == "O" and block.size > 0 and isinstance(block.item(0), str | bytes))


def as_words(text: np.ndarray) -> np.ndarray:
    """Any array of text as one of str."""
    if text.dtype.kind == "S":
        words, which = np.unique(text, return_inverse=True)
        return np.strings.decode(words, "utf-8", "replace")[which]
    return text.astype(str) if text.dtype.kind == "O" else text
