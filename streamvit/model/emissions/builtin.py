"""What the built-in emissions share: their form in a model file, and how they take observations."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from streamvit.errors import BadObservation, ModelError
from streamvit.model.emissions.base import Emission
from streamvit.model.emissions.parameters import distinct_names

TABLE_CELLS = 1 << 19  # beyond this a table falls out of the cache, and computing a tile is faster
_TABLES_KEPT = 8
TREAT_AS_MISSING = "To treat it as missing, add it to emissions.missing in the model."


class BuiltIn(Emission):
    """An emission that a model file can hold. Each argument of its constructor is also an attribute."""

    __slots__ = ("_tables",)  # a cache, kept out of `vars` and so out of fingerprints

    kind: ClassVar[str]  # its `type` in a model file
    width: int | None = None  # how many columns an observation has

    def __init__(self, missing: Sequence[Any] = (), columns: Sequence[str] | None = None) -> None:
        self.missing = self._missing_values(missing)
        if columns is not None:
            self.columns = distinct_names(columns, "columns", self.width or 0)
        self._tables: dict[Hashable, np.ndarray] = {}

    def to_json(self) -> dict[str, Any]:
        """The `emissions` of a model file."""
        return {"type": self.kind} | {name: _plain(value) for name, value in self._arguments().items()}

    def parameters(self) -> dict[str, np.ndarray]:
        """The arrays that have a row per state, the mean first."""
        return {name: value for name, value in self._arguments().items() if isinstance(value, np.ndarray)}

    def take(self, states: np.ndarray) -> Self:
        """Emissions with the `parameters` of these states, in this order."""
        return self._replace(**{name: value[states] for name, value in self.parameters().items()})

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._arguments().items())
        return f"{type(self).__name__}({arguments})"

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return vars(self), {"_tables": {}}

    def _arguments(self) -> dict[str, Any]:
        """The constructor's arguments, without those left at their defaults."""
        values = {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray) or value}

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**self._arguments() | changes)

    def _missing_values(self, missing: Any, kinds: tuple[type, ...] = (int, float)) -> tuple[Any, ...]:
        values = missing if isinstance(missing, Sequence | np.ndarray) else [missing]
        values = [value.item() if isinstance(value, np.generic) else value for value in values]
        for value in values:
            if type(value) not in kinds:
                raise ModelError(
                    f"emissions.missing holds {value!r:.60}, which {self.kind} emissions cannot observe. "
                    "List the values that stand for no data, such as [-999]."
                )
        return tuple(value for value in values if value == value)  # NaN is always missing

    def _table(self, key: Hashable, build: Callable[[], np.ndarray]) -> np.ndarray:
        """The rows for `key`: the same array each time, so that decoders prepare it once."""
        rows = self._tables.get(key)
        if rows is None:
            if len(self._tables) >= _TABLES_KEPT:
                self._tables = {}
            rows = self._tables.setdefault(key, np.ascontiguousarray(build()))
        return rows

    def _numbers(self, observations: np.ndarray) -> np.ndarray:
        """A block as (n, width) numbers that kernels take, with NaN for the values in `missing`."""
        block = np.asarray(observations)
        if block.ndim == 1:
            block = block[:, None]
        if not len(block):
            return np.empty((0, self.width or block.shape[1]))
        if block.ndim != 2 or block.shape[1] != (self.width or block.shape[1]):
            raise BadObservation(
                0,
                f"each observation has {' x '.join(map(str, block.shape[1:]))} values but these {self.kind} "
                f"emissions take {self._layout()}.\nGive an input with those columns, or another model.",
            )
        block = self._numeric(block)
        for value in self.missing:
            if not isinstance(value, str) and (found := block == value).any():
                block = np.where(found, block.dtype.type("nan") if block.dtype.kind == "f" else np.nan, block)
        return np.ascontiguousarray(block)

    def _layout(self) -> str:
        """What an observation holds, for messages."""
        return f"{self.width} ({', '.join(self.columns)})" if self.columns else str(self.width)

    def _numeric(self, block: np.ndarray) -> np.ndarray:
        if block.dtype.isnative and block.dtype.char in "bBhHiIlLqQfd":
            return block
        if block.dtype.kind == "b":
            return block.view(np.uint8)
        if block.dtype.kind in "iufO":
            try:
                return block.astype(np.float64)
            except (TypeError, ValueError):
                pass
        raise BadObservation(
            0,
            f"{self.kind} emissions take numbers, but the input holds {block.dtype} such as "
            f"{block.item(0)!r:.60}.\nFor letters or words, use categorical emissions with an alphabet.",
        )


def _plain(value: Any) -> Any:
    """A value as JSON can hold it. A score of -inf, which it cannot, becomes null."""
    if isinstance(value, np.ndarray):
        return np.where(value == -np.inf, None, value).tolist()  # type: ignore[call-overload]
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, BuiltIn):
        return value.to_json()
    if isinstance(value, Emission):
        raise ModelError(
            f"A model file cannot hold {type(value).__name__} emissions. Build this model in Python."
        )
    return value


def shown(value: Any) -> str:
    """A number as the user wrote it."""
    return str(value).removesuffix(".0")


def one_or_many(block: np.ndarray) -> np.ndarray:
    """An (n, features) block, as (n,) if it has one feature."""
    return block[:, 0] if block.shape[1] == 1 else block
