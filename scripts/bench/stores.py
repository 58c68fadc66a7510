"""Long sequences in zarr, made quickly."""

import numpy as np
import zarr

from . import models

CHUNK = 1 << 22


def write_long(path, random, model, n):
    """A compressed store whose chunks are windows, at random places, of one sample from the model."""
    pool = models.sample(random, model, 4 * CHUNK)
    codec = zarr.codecs.BloscCodec(cname="lz4", shuffle="bitshuffle")
    array = zarr.create_array(path, shape=(n,), chunks=(CHUNK,), dtype=np.uint8, compressors=codec)
    for start in range(0, n, 16 * CHUNK):
        windows = [pool[first : first + CHUNK] for first in random.integers(3 * CHUNK, size=16)]
        array[start : start + 16 * CHUNK] = np.concatenate(windows)[: n - start]
    return path
