"""What can go wrong for a user. Each message says what is wrong, where, and what to do."""

import importlib
from types import ModuleType


class StreamvitError(Exception):
    """A mistake in a model, an input, an output or an option, as opposed to a bug."""


class ModelError(StreamvitError):
    """The model, or its file, cannot be used."""


class InputError(StreamvitError):
    """The observations, or their file, cannot be used."""


class OutputError(StreamvitError):
    """The result cannot be written where it was asked for."""


class ResumeError(StreamvitError):
    """Saved work cannot be continued."""


class DamagedWork(ResumeError):
    """Saved work is missing or fails its checksum."""


class PositionError(InputError):
    """A fault at one position, counted from 0. Whoever knows the sequence fills in `place`."""

    def __init__(self, position: int, problem: str, place: str = "") -> None:
        super().__init__(position, problem, place)
        self.position = position
        self.problem = problem
        self.place = place

    def __str__(self) -> str:
        return f"{self.place or f'position {self.position:,}'}: {self.problem}"


class BadObservation(PositionError):
    """A value that the model's emissions do not know."""


class ImpossibleSequence(PositionError):
    """No path explains the sequence up to `position`, which is its length if only `end` rules it out."""


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise StreamvitError(
            f"{purpose} needs {module}, which is not installed.\n"
            f'In your clone of streamvit, run: pip install ".[{extra}]"'
        ) from error
