"""The memory of the whole process, which is what --max-memory bounds."""

import re
import resource
import sys
from pathlib import Path

from streamvit.errors import StreamvitError
from streamvit.resources import parse_size

INTERPRETER = 170 << 20  # Python with numba and zarr loaded
COMPILER = 100 << 20  # on top of that, in a run that has to compile
LEAST = 200 << 20


def buffer_memory(max_memory: str) -> int:
    """What a bound on the process leaves for the library's buffers."""
    total = parse_size(max_memory)
    if total < LEAST:
        raise StreamvitError(
            f"--max-memory {max_memory} is too small: it bounds the whole process, and Python with its "
            f"libraries takes about {INTERPRETER >> 20}M. Give {LEAST >> 20}M or more."
        )
    spare = total - INTERPRETER
    return spare - min(COMPILER, spare // 2)


def peak_memory() -> int:
    """The most bytes that this process has had resident."""
    if sys.platform == "linux":  # where ru_maxrss starts from the parent's peak
        return int(re.findall(rb"VmHWM:\s*(\d+)", Path("/proc/self/status").read_bytes())[0]) << 10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
