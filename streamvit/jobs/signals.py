"""Stopping promptly on SIGTERM, SIGUSR1 and Ctrl-C.

Python runs a handler only between the main thread's bytecodes, so never during a long kernel or inside
the compiler, and an exception thrown from one could tear a write in half. So the work runs on a thread of
its own and stops itself where it can save, while the main thread only waits, and does not wait long.
"""

import contextvars
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
GRACE = 1.2  # seconds that the work has to save itself
POLL = 0.05

_received: contextvars.ContextVar[list[int]] = contextvars.ContextVar("received")
_stragglers: list[threading.Thread] = []


class Interrupted(KeyboardInterrupt):
    """A signal stopped the job. `status` is the exit status by which shells report that signal."""

    def __init__(self, number: int = signal.SIGINT) -> None:
        super().__init__(number)
        self.signal = signal.Signals(number)
        self.status = 128 + number

    def __str__(self) -> str:
        return f"stopped by {self.signal.name}"


def stopping() -> bool:
    """Whether a signal has asked the work under `interruptible` to stop."""
    return bool(_received.get(None))


def stop_if_asked() -> None:
    """Raise `Interrupted` if a signal has come."""
    if stopping():
        raise Interrupted(_received.get()[0])


def interruptible(work: Callable[[], T]) -> T:
    """Call `work`, but raise `Interrupted` within two seconds of a signal, whatever it is doing.

    Work that has not stopped by then is left to stop by itself, so a program that is about to end should
    leave through `os._exit`. Off the main thread, and so when nested, this is a plain call.
    """
    if threading.current_thread() is not threading.main_thread():
        return work()
    while _stragglers:  # one may still hold the lock that this work needs
        _stragglers.pop().join(10 * GRACE)
    received: list[int] = []
    outcome: Future[T] = Future()

    def attempt() -> None:
        _received.set(received)
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    worker = threading.Thread(target=contextvars.copy_context().run, args=[attempt], daemon=True)
    handlers = {number: signal.signal(number, lambda got, _: received.append(got)) for number in SIGNALS}
    try:
        worker.start()
        while worker.is_alive() and not received:
            worker.join(POLL)
    except BaseException:  # from a handler of the caller's, such as an alarm
        received.append(signal.SIGINT)
        raise
    finally:
        worker.join(GRACE)
        if worker.is_alive():
            _stragglers.append(worker)
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
    if received:
        raise Interrupted(received[0])
    return outcome.result()
