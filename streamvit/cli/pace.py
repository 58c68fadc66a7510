"""A job's rate and the time that it has left."""

from datetime import timedelta

from streamvit.jobs.progress import Progress


class Pace:
    """Measured from the first report on, so that start-up and work saved by an earlier run do not count."""

    def __init__(self, progress: Progress, now: float) -> None:
        self._first = self._last = progress
        self._began = self._now = now
        self._positions = 0

    def update(self, progress: Progress, now: float) -> None:
        last = self._last
        if (progress.sequence, progress.phase) == (last.sequence, last.phase):
            self._positions += abs(progress.position - last.position)  # some phases run backwards
        else:
            self._positions += max(progress.done - last.done, 0)
        self._last, self._now = progress, now

    def __str__(self) -> str:
        elapsed = self._now - self._began
        parts = [str(self._last)]
        if self._positions:
            parts.append(f"{abridged(self._positions / elapsed)} positions/s")
        share, share_at_first = self._last.share or 0.0, self._first.share or 0.0
        if share > share_at_first:
            left = elapsed * (1 - share) / (share - share_at_first)
            parts.append(f"{timedelta(seconds=round(left))} left")
        return ", ".join(parts)


def abridged(count: float) -> str:
    """A number such as 12.5M."""
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= size:
            return f"{count / size:.1f}{unit}"
    return f"{count:.0f}"
