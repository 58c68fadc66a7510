"""Importing this loads all that a local worker needs, so that each one forked afterwards is ready at once."""

import gc
import importlib

MODULES = ("distributed", "streamvit.jobs.worker", "streamvit.trellis.viterbi", "streamvit.trellis.sums")


def _load() -> None:
    collecting = gc.isenabled()
    gc.disable()  # imports make many objects and no garbage
    try:
        for module in MODULES:
            importlib.import_module(module)
        from numba.core.registry import cpu_target

        cpu_target.target_context.refresh()  # numba would do this on the first call of a kernel
        gc.freeze()
    finally:
        if collecting:
            gc.enable()


_load()
