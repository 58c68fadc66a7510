"""What a job tells its caller, along the way and at the end."""

from typing import NamedTuple


class Progress(NamedTuple):
    """How far a job is."""

    sequence: str
    phase: str
    position: int  # within the sequence, in this phase
    length: int | None  # of the sequence, once that is known
    share: float | None  # of the whole job, from 0 to 1, where that can be told
    done: int  # positions finished, over all sequences

    def __str__(self) -> str:
        place = f"position {self.position:,}" + (f" of {self.length:,}" if self.length else "")
        share = "" if self.share is None else f" ({self.share:.0%} done)"
        return ", ".join(filter(None, [self.sequence, self.phase, place])) + share


class Summary(NamedTuple):
    """A finished job's totals over all sequences."""

    sequences: int
    length: int
    score: float | None  # the log-probability or log-likelihood, where there is a model
