"""Fuzz one parser with atheris (`pip install atheris`). A target in this folder looks like this:

    import driver

    with driver.instrumented():
        from streamvit.model import load_model

    driver.fuzz(load_model, {"gc2.json": Path("data/gc2.json").read_bytes()})

Run it as `python scripts/fuzz/TARGET.py [libFuzzer options]`. A StreamvitError is a fine answer. Any other
exception, a crash, or an input that passes the cap on time or memory is a finding: libFuzzer saves the input
in the current folder, and giving that file as the argument replays it.
"""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

# As plain Python, kernels show their branches to the fuzzer and have their indexes checked.
os.environ["NUMBA_DISABLE_JIT"] = "1"

import atheris

CAPS = ["-max_total_time=120", "-timeout=20", "-rss_limit_mb=1500", "-max_len=4096"]


def instrumented() -> Any:
    """A context in which to import the parser, so that its branches guide the search."""
    return atheris.instrument_imports(include=["streamvit"], enable_loader_override=False)


def fuzz(target: Callable[[Path], object], seeds: Mapping[str, bytes]) -> None:
    """Call `target` on files mutated from `seeds`, by name and content. Each has the first seed's name."""
    from streamvit.errors import StreamvitError
    from streamvit.kernels.compiled import Kernel

    Kernel.__call__ = lambda self, *arguments: self.__wrapped__(*arguments)
    with tempfile.TemporaryDirectory(prefix="streamvit-fuzz-") as folder:
        corpus = Path(folder, "corpus")
        corpus.mkdir()
        for name, content in seeds.items():
            (corpus / name).write_bytes(content)
        path = Path(folder, next(iter(seeds)))

        def attempt(content: bytes) -> None:
            path.write_bytes(content)
            with contextlib.suppress(StreamvitError):
                target(path)

        replaying = any(not argument.startswith("-") for argument in sys.argv[1:])
        os.nice(10)
        atheris.Setup([sys.argv[0], *CAPS, *sys.argv[1:], *([] if replaying else [str(corpus)])], attempt)
        atheris.Fuzz()
