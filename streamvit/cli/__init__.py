"""The `streamvit` command: the only part of the package that prints or exits.

Its modules import the rest of the package only when a command runs, so that help is instant.
"""

import atexit
import contextlib
import gc
import os
import sys
import threading
from typing import NoReturn

START_UP = 1.0  # seconds


def main() -> NoReturn:
    """Run the command line as a process of its own, with as short a start and end as Python allows."""
    # The kernels have their own threads; a BLAS pool would only cost time, memory and cores.
    for library in ("OPENBLAS", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    # Importing numba makes many objects and no garbage, and collecting meanwhile nearly doubles its time.
    gc.disable()
    collector = threading.Timer(START_UP, gc.enable)
    collector.daemon = True
    collector.start()

    # A daemon may start us with these closed.
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115

    from streamvit.cli.app import run

    status = run(sys.argv[1:])
    # Skip the interpreter's slow teardown, and do not wait for work that a signal has abandoned.
    atexit._run_exitfuncs()
    with contextlib.suppress(OSError):
        sys.stderr.flush()
    os._exit(status)
