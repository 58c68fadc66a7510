"""Fuzz the FASTA reader, and the 2bit and .npy readers that the same content can lead to."""

import gzip
import io
import struct
from pathlib import Path

import driver
import numpy as np

with driver.instrumented():
    from streamvit.io import fasta, npy, twobit  # noqa: F401
    from streamvit.io.opening import open_input
    from streamvit.kernels import fasta as kernels


def copy_letters(text: np.ndarray, i: int, letters: np.ndarray, j: int) -> int:
    """The vector instruction in plain Python. It fails where the real one would leave its buffers."""
    values = text[i : i + kernels.WIDTH].reshape(kernels.WIDTH)
    letters[j : j + kernels.WIDTH] = values
    return int(np.append((values.view(np.int8) <= ord(" ")) | (values == ord(">")), True).argmax())


def read(path: Path) -> None:
    opened = open_input(path)
    packed = b"".join(source.read(0, 1 << 16).tobytes() for source in opened.sequences(pack=True))
    assert packed == b"".join(source.read(0, 1 << 16).tobytes() for source in opened.values())


kernels._copy_letters = copy_letters
TEXT = b"\xef\xbb\xbf; note\n>one first\r\nACGT\r\n\r\nacgtn\n>empty\n>two\n" + b"ACGT" * 20
TWOBIT = struct.pack("<4IBsI7IH", 0x1A412743, 0, 1, 0, 1, b"a", 22, 7, 1, 2, 3, 0, 0, 0, 0)
np.save(NPY := io.BytesIO(), np.ones((3, 2), ">i2", order="F"))
driver.fuzz(read, {"x.fa": TEXT, "x.fa.gz": gzip.compress(TEXT), "x.2bit": TWOBIT, "x.npy": NPY.getvalue()})
