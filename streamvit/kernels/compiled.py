"""The one policy for compiling kernels and caching them on disk.

Left to itself, numba's cache can serve one specialisation's code for another, goes stale when a callee
in another file changes, and raises when its files are cut short or its folder is read-only. So every
variant has a name of its own, made from its constants, its argument types, the CPU and the kernel
sources that it uses. It is compiled under a lock, and runs uncached when the cache is unusable.
"""

import contextlib
import fcntl
import functools
import hashlib
import logging
import os
import sys
import threading
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.registry import cpu_target

log = logging.getLogger("streamvit.compile")
_compiling = threading.RLock()


def inlined(function: Callable[..., Any], **options: Any) -> Any:
    """A helper for kernels to call. It must be a module global: closing over it defeats the cache."""
    options |= {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(error_model="numpy", **options)(function)


class Kernel:
    """A function compiled on first use for each kind of arguments. It runs without the GIL.

    It may close over numbers, booleans and strings, which become constants in the code.
    """

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._function = function
        self._options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
        self._variants: dict[tuple[Any, ...], Callable[..., Any]] = {}
        functools.update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        # Arrays differ by dtype, rank, layout and whether they can be written.
        key = tuple([(a.dtype, a.ndim, a.flags.num & 0x503) if isinstance(a, np.ndarray) else type(a)
                     for a in arguments])  # fmt: skip
        variant = self._variants.get(key)
        if variant is None:
            with _compiling:
                variant = self._variants.get(key) or self._build(tuple(map(numba.typeof, arguments)))
                self._variants[key] = variant
        return variant(*arguments)

    def _build(self, signature: tuple[Any, ...]) -> Callable[..., Any]:
        source = self._function
        constants = [cell.cell_contents for cell in source.__closure__ or ()]
        identity = repr(
            (source.__qualname__, constants, signature, self._options, _environment(source.__module__))
        )
        name = f"{source.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:24]}"
        function = types.FunctionType(source.__code__, source.__globals__, name, None, source.__closure__)
        function.__qualname__ = name
        folder = cache_folder() / name
        try:
            return _cached(function, signature, self._options, folder)
        except (OSError, RuntimeError):  # numba raises the latter when it has nowhere to write
            log.info("compiling kernels; set STREAMVIT_CACHE to a writable folder to keep them")
            return numba.njit(signature, **self._options)(function)


def kernel(function: Callable[..., Any]) -> Kernel:
    """Decorate a function of arrays and scalars (no tuples or lists) that Python code calls."""
    return Kernel(function)


def cache_folder() -> Path:
    """Where compiled kernels are kept."""
    chosen = os.environ.get("STREAMVIT_CACHE") or os.environ.get("NUMBA_CACHE_DIR")
    if chosen:
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("streamvit")


@functools.cache
def _environment(module: str) -> str:
    """The CPU, the compiler, and the source of a module and of each kernel module that it draws on."""
    names = [module]
    for name in names:
        for value in vars(sys.modules[name]).values():
            home = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", "")
            if str(home).startswith(__package__) and home not in names:
                names.append(home)
    sources = hashlib.sha256(
        b"".join(Path(str(sys.modules[name].__file__)).read_bytes() for name in sorted(names))
    )
    cpu = cpu_target.target_context.codegen().magic_tuple()
    return repr((sources.hexdigest(), __file__, cpu, numba.__version__, sys.version_info[:2]))


def _cached(function: Any, signature: tuple[Any, ...], options: dict[str, Any], folder: Path) -> Any:
    """Load a variant from its folder, or compile it there. A seal vouches for the folder's files."""
    folder.mkdir(parents=True, exist_ok=True)
    seal = folder / "seal"
    with open(folder / "lock", "ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not seal.exists() or seal.read_bytes() != _checksum(folder):
            log.info("compiling kernels for this machine; later runs reuse them")
            for path in folder.glob("*/*"):
                path.unlink()
        before, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)  # type: ignore[attr-defined]
        try:
            compiled = numba.njit(signature, cache=True, **options)(function)
        finally:
            numba.config.CACHE_DIR = before  # type: ignore[attr-defined]
        if not compiled.stats.cache_hits:
            with contextlib.suppress(OSError):
                seal.write_bytes(_checksum(folder))
    return compiled


def _checksum(folder: Path) -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.glob("*/*")))).digest()
