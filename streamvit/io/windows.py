"""Ranges of a file's bytes, mapped or read."""

import mmap
import os

import numpy as np

from streamvit.errors import InputError
from streamvit.io.compression import unreadable

_WORTH_MAPPING = 256 << 10


def cut_short(path: str, needed: int) -> InputError:
    """The message for a file that ends too soon."""
    return InputError(f"{path} is cut short: it should reach byte {needed:,}. Copy it or write it again.")


def fill(descriptor: int, offset: int, out: np.ndarray, path: str) -> np.ndarray:
    """Read into all of a contiguous array."""
    rest = out.reshape(-1).view(np.uint8)
    while len(rest):
        count = os.preadv(descriptor, [rest.data], offset)
        if not count:
            raise cut_short(path, offset + len(rest))
        rest, offset = rest[count:], offset + count
    return out


def read_into(path: str, offset: int, out: np.ndarray) -> np.ndarray:
    """Fill a contiguous array from a file."""
    try:
        with open(path, "rb", buffering=0) as file:
            return fill(file.fileno(), offset, out, path)
    except OSError as error:
        raise unreadable(path, error) from error


def window(path: str, offset: int, size: int) -> np.ndarray:
    """`size` bytes as uint8. A large range is mapped, and is unmapped when the last view of it goes."""
    if size < _WORTH_MAPPING:
        return read_into(path, offset, np.empty(size, np.uint8))
    lead = offset % mmap.ALLOCATIONGRANULARITY
    flags = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)
    try:
        with open(path, "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_size < offset + size:  # touching such a page would be SIGBUS
                raise cut_short(path, offset + size)
            mapping = mmap.mmap(file.fileno(), lead + size, flags, mmap.PROT_READ, offset=offset - lead)
    except OSError as error:
        raise unreadable(path, error) from error
    return np.frombuffer(mapping, np.uint8, size, lead)
