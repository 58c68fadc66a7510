"""What a call may use. None of it changes a result."""

import os
import re
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from streamvit.errors import StreamvitError

DEFAULT_MEMORY = 512 << 20


def usable_cpus() -> int:
    """The CPUs that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parse_size(size: int | float | str) -> int:
    """Bytes from a number or from text such as 512M, 1.5GB or 64 MiB. Units are powers of 1024."""
    match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d\d?)?)\s*(?:([kmgt])i?)?b?", str(size).strip().lower())
    count = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    if count < 1:
        raise StreamvitError(f"{size!r} is not an amount of memory. Write it like 512M or 2G.")
    return count


def whole_number(name: str, value: Any, least: int = 1) -> int:
    """`value` as an int, or an error that names the option."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise StreamvitError(f"{name} is {value!r}. Give a whole number, {least} or more.")
    return int(value)


@dataclass(frozen=True)
class Resources:
    """Threads and memory per process, and the dask client if the work runs on a cluster."""

    threads: int = 1
    memory: int = DEFAULT_MEMORY  # the library's own buffers, not the interpreter
    block_size: int | None = None
    client: Any = None

    @classmethod
    def of(
        cls,
        threads: int | None = None,
        max_memory: int | str | None = None,
        block_size: int | None = None,
        client: Any = None,
    ) -> "Resources":
        """From a user's options."""
        return cls(
            usable_cpus() if threads is None else whole_number("threads", threads),
            DEFAULT_MEMORY if max_memory is None else parse_size(max_memory),
            None if block_size is None else whole_number("block_size", block_size),
            client,
        )

    @property
    def io_memory(self) -> int:
        """The share for a source's chunks and windows. A sink stays within half as much."""
        return self.memory // 4

    @property
    def work_memory(self) -> int:
        """The share for blocks being computed or waiting to be written."""
        return self.memory // 2
