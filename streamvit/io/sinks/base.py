"""What every sink offers a job, and the bookkeeping that makes all of them resumable."""

import contextlib
import copy
from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from streamvit.errors import OutputError
from streamvit.io import durable
from streamvit.io.source import Source

Token = dict[str, Any]


@dataclass(frozen=True)
class Content:
    """What the blocks are. By `kind`:

    path           (n,) states
    scored         (n,) records of `state` and `probability`
    probabilities  (n, k)
    observations   (n,) or (n, features), of any dtype
    """

    kind: str
    states: Sequence[str] = ()
    labels: Sequence[str] = ()  # one per state; their names if empty
    colors: Sequence[Sequence[int]] | None = None  # an (r, g, b) per state
    bed9: bool = False
    state: str | None = None  # the state or label whose posterior a bedGraph or bigWig shows
    bare: bool = False  # one array, not a group of them

    @property
    def path_dtype(self) -> np.dtype:
        return np.min_scalar_type(len(self.labels or self.states) - 1)


class Sink(ABC):
    """An output that is built inside `folder`, a sequence at a time and left to right.

        open(token)   [ begin(source)   append(block)...   end(attributes) ]...   finish()   close()

    `commit` may come between any two of these. The output's bytes depend neither on the blocks' sizes nor
    on where commits and resumes fell. A subclass keeps its progress in `_state`, which is JSON, and in the
    files that `_file` gives it; a token is those two, so every token stays good until an older is opened.
    """

    packs = False  # whether it writes a pack's sequences under their own names

    def __init__(self, out: Path | None, content: Content, folder: Path | None, memory: int) -> None:
        self._target = "standard output" if out is None else str(out)
        self._content, self._folder = content, folder
        self._buffer_size = min(max(memory // 8, 1 << 14), 1 << 21)
        self._state: dict[str, Any] = {}
        self._marks: dict[str, list[int]] = {}
        self._files: dict[str, durable.AppendFile] = {}
        self._finished: Token | None = None
        self._consistent = False

    def open(self, token: Token | None) -> None:
        """Start afresh, or verify what a commit saved and discard all after it. May raise DamagedWork."""
        self.close()
        self._state = copy.deepcopy(token["state"]) if token else {"sequences": 0, "position": None}
        self._marks = token["files"] if token else {}
        self._finished, self._consistent = None, True
        with self._step():
            if self._folder is not None:
                self._folder.mkdir(exist_ok=True)
            self._open()

    def begin(self, source: Source) -> None:
        """Start a sequence or, after `open`, take up the unfinished one."""
        with self._step():
            self._source = source
            fresh = self._state["position"] is None
            if fresh:
                self._state["position"] = 0
            self._begin(fresh)

    def append(self, block: np.ndarray) -> None:
        """Add the next positions. The block is not kept, and the source must not have released them yet."""
        if len(block):
            with self._step():
                self._append(block, self._state["position"])
                self._state["position"] += len(block)

    def end(self, attributes: Mapping[str, Any]) -> None:
        """Close the sequence. Stores keep the attributes, such as `log_prob`, with its array."""
        with self._step():
            self._end(attributes)
            self._state["sequences"] += 1
            self._state["position"] = None

    def commit(self) -> Token:
        """Make everything so far durable. The token is small, and JSON."""
        if self._finished:
            return self._finished
        with self._step():
            self._save()
            return {"state": copy.deepcopy(self._state), "files": self._sync()}

    def finish(self) -> Path | None:
        """The complete, synced output, still inside the folder. After a crash, open and finish again."""
        if self._finished:
            self.open(self._finished)
        token = self.commit()
        with self._step():
            result = self._finish()
            self._sync()
        self._finished = token
        return result

    def close(self) -> None:
        """Let go of the files. What was not committed may be lost."""
        while self._files:
            self._files.popitem()[1].close()

    @abstractmethod
    def _open(self) -> None:
        """Open every file, as the token left it."""

    @abstractmethod
    def _begin(self, fresh: bool) -> None: ...

    @abstractmethod
    def _append(self, block: np.ndarray, position: int) -> None: ...

    @abstractmethod
    def _end(self, attributes: Mapping[str, Any]) -> None: ...

    def _save(self) -> None:  # noqa: B027
        """Move what is only in memory to `_state` or to a file."""

    @abstractmethod
    def _finish(self) -> Path | None:
        """Complete the output, and sync what did not come from `_file`."""

    def _path(self, name: str) -> Path:
        assert self._folder is not None
        return self._folder / name

    def _file(self, name: str, reserve: int = 0) -> durable.AppendFile:
        """Open a file that every commit syncs and records."""
        self._files[name] = durable.AppendFile(self._path(name), self._marks.get(name), reserve)
        return self._files[name]

    def _sync(self) -> dict[str, list[int]]:
        marks = {name: file.commit() for name, file in self._files.items()}
        if self._folder is not None:
            durable.sync(self._folder)
        return marks

    def _refuse(self, problem: str, remedy: str) -> OutputError:
        return OutputError(f"{self._target}: {problem}.\n{remedy}.")

    def _only_one_sequence(self, holder: str) -> None:
        if self._state["sequences"]:
            raise self._refuse(
                f"{holder} holds one sequence, and the input has more: {self._source.name!r} is the second",
                "Choose one with --sequence, or name an output that ends in .zarr or .h5",
            )

    def _no_coordinates(self, holder: str) -> None:
        bins = self._source.bins
        if bins is None or (bins.first, bins.step) != (0, 1):
            raise self._refuse(
                f"{holder} would lose the coordinates of {self._source.name!r}",
                "Name an output that ends in .zarr or .h5",
            )

    def _new_name(self, earlier: Container[str]) -> None:
        if self._source.name in earlier:
            raise self._refuse(f"two sequences are named {self._source.name!r}", "Rename one of them")

    @contextlib.contextmanager
    def _step(self) -> Iterator[None]:
        """A step that fails half-way leaves a state that must never be committed."""
        if not self._consistent:
            raise self._refuse("an earlier write did not finish", "Run it again to carry on")
        self._consistent = False
        with durable.writing(self._target):
            yield
        self._consistent = True
