"""NumPy's .npy files. Only the header is parsed, so nothing is ever unpickled."""

import math
import os

import numpy as np

from streamvit.errors import InputError
from streamvit.io.arrays import check_array
from streamvit.io.chunks import ChunkedSource, Contiguous
from streamvit.io.source import ReadOptions, Source
from streamvit.io.stores import Store
from streamvit.io.windows import cut_short


class NpyFile(Store):
    """One array, named after its file."""

    bare = True

    def __init__(self, path: str, options: ReadOptions) -> None:
        super().__init__(path, options)
        self._keys = {self.stem: ""}
        self._array = _array_in(path, options)

    def open(self, key: str, what: str) -> Source:
        return self._array


def _array_in(path: str, options: ReadOptions) -> Source:
    with open(path, "rb") as file:
        try:
            first = np.lib.format.read_magic(file) == (1, 0)
            header = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
            shape, by_columns, dtype = header(file)
            if min(shape, default=0) < 0:
                raise ValueError(f"the shape is {shape}")
        except Exception as error:  # numpy passes on whatever Python's own parser raises
            raise InputError(
                f"{path}: the .npy header is damaged ({error}). Save the array again."
            ) from error
        offset, size = file.tell(), os.fstat(file.fileno()).st_size
    check_array(shape, dtype, path)
    if size < (needed := offset + math.prod(shape) * dtype.itemsize):
        raise cut_short(path, needed)
    chunks = (shape[0], 1) if by_columns else shape
    locate = Contiguous(os.path.abspath(path), offset, math.prod(chunks) * dtype.itemsize)
    source = ChunkedSource(path, shape, dtype, chunks, options, locate)
    source.files = locate.path
    return source
