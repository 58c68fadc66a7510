"""A job's rate and the time that it has left."""

from datetime import timedelta

from streamvit.jobs.progress import Progress


class Pace:
    """Measured from the first report on, so that start-up and work saved by an earlier run do not count."""

    def __init__(self, progress: Progress, now: float) -> None:
        self._first = self._last = progress
        self._began = self._now = now
        self._positions = 0
        self._backwards = False

    def update(self, progress: Progress, now: float) -> None:
        last = self._last
        if (progress.sequence, progress.phase) != (last.sequence, last.phase):
            self._positions += max(progress.done - last.done, 0)
        elif progress.position != last.position:
            self._positions += abs(progress.position - last.position)
            self._backwards = progress.position < last.position
        self._last, self._now = progress, now

    @property
    def share(self) -> float:
        """How full a bar should be: by the whole job if that can be told, or else by this pass."""
        return self._last.share or self._share_of_pass()

    def __str__(self) -> str:
        if not self._positions:
            return str(self._last)
        elapsed = self._now - self._began
        rate = self._positions / elapsed
        text = f"{self._last}, {_abridged(rate)} positions/s"
        if (gained := (self._last.share or 0) - (self._first.share or 0)) > 0:
            return f"{text}, {_clock(elapsed * (1 - self.share) / gained)} left"
        if self._last.length:
            return (
                f"{text}, {_clock(self._last.length * (1 - self._share_of_pass()) / rate)} left in this pass"
            )
        return text

    def _share_of_pass(self) -> float:
        share = self._last.position / self._last.length if self._last.length else 0.0
        return 1 - share if self._backwards else share


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))


def _abridged(count: float) -> str:
    """A number such as 12.5M."""
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= size:
            return f"{count / size:.1f}{unit}"
    return f"{count:.0f}"
