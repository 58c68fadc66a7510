"""When to guess the column that enters a block, and from how long a run-up."""

from typing import Any


class Guessing:
    """A wrong guess lengthens the run-up. If that does not help, guessing rests for ever longer, so a
    model that never forgets runs about as fast as on one thread.

    A kept guess shows in the last bits of probabilities. So all that decides a guess lives in `notes`, which
    a run may save, and which hold for as long as `block` and the rest of its `layout` do.
    """

    def __init__(self, notes: dict[str, Any], block: int, *layout: int) -> None:
        self._notes, self._longest = notes, max(1, block // 2)
        if notes.get("layout") != [block, *layout]:
            run_up = min(max(1, block // 64), 4096)
            notes.update(layout=[block, *layout], run_up=run_up, rest=0, misses=0, ahead=[])

    @property
    def resting(self) -> bool:
        return self._notes["rest"] > 0

    @property
    def ahead(self) -> list[int]:
        """The run-ups of the jobs that were under way at the last verdict."""
        return self._notes["ahead"]

    def run_up(self, before: int) -> int:
        """No longer than the work just `before`, since what precedes that may have been released."""
        return min(self._notes["run_up"], before)

    def verdict(self, run_up: int, kept: bool, ahead: list[int]) -> None:
        """Note how a job went. A run-up of 0 stands for no guess."""
        notes = self._notes
        notes.update(rest=max(notes["rest"] - 1, 0), ahead=ahead)
        if kept:
            notes["misses"] = 0
        elif run_up:
            notes["misses"] += run_up == self._longest
            notes["run_up"] = max(notes["run_up"], min(4 * run_up, self._longest))
            notes["rest"] = (1 << min(notes["misses"], 10)) - 1
