"""A digest of a model's parts that is the same in every process.

Pickles will not do. They name a user's function without its code, so an edit would go unnoticed and new
work be spliced onto old, and those that do hold the code differ from run to run.
"""

import functools
import hashlib
import os
import sys
from collections.abc import Iterator, Mapping
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np


def digest(value: Any) -> str:
    """Text that changes with any number, name or line of the user's code within `value`."""
    total = hashlib.sha256()
    for part in _parts(value, {}):
        total.update(len(part).to_bytes(8, "little") + part)
    return total.hexdigest()


def _parts(value: Any, seen: dict[int, tuple[int, Any]]) -> Iterator[bytes]:
    """`seen` numbers the objects met so far, and keeps them alive so that their ids stay theirs."""
    if value is None or isinstance(value, str | bytes | int | float | complex | range | np.generic):
        yield ascii(value).encode()
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield f"{value.dtype.str}{value.shape}".encode()
        yield value.tobytes()
    elif id(value) in seen:
        yield f"object {seen[id(value)][0]}".encode()
    else:
        seen[id(value)] = len(seen), value
        contents = _contents(value)
        yield f"{type(value).__name__} of {len(contents)}".encode()
        for item in contents:
            yield from _parts(item, seen)


def _contents(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | np.ndarray):
        return value.ravel().tolist() if isinstance(value, np.ndarray) else list(value)
    if isinstance(value, set | frozenset):
        return sorted(map(digest, value))
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, ModuleType | BuiltinFunctionType | np.ufunc):
        return [value.__name__]
    if isinstance(value, FunctionType | type) and _installed(value.__module__):
        return [value.__module__, value.__qualname__]
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        used = [value.__globals__.get(name) for name in _names(value.__code__)]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used]
    if isinstance(value, type):
        members = vars(value).items()
        own = {name: item for name, item in members if not name.startswith("__") or name == "__call__"}
        return [own, value.__bases__]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if isinstance(value, os.PathLike):
        return [os.fspath(value)]
    return [
        type(value),
        np.asarray(value) if hasattr(value, "__array__") else getattr(value, "__dict__", None),
    ]


def _names(code: CodeType) -> list[str]:
    """The global names that a function, or any function inside it, may use."""
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for constant in inner for name in _names(constant))]


def _installed(module: str | None) -> bool:
    """Whether code is a library's, which is known by its name alone."""
    package = str(module).partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package == "streamvit" or package in sys.stdlib_module_names or "-packages" in file
