"""From whatever a user names or passes to an Input or a Source."""

import os
import sys
from typing import Any

import numpy as np

from streamvit.errors import InputError
from streamvit.io.arrays import ArraySource, array_source
from streamvit.io.catalogue import Catalogue
from streamvit.io.formats import open_path
from streamvit.io.placed import Placed, check_sites, checked_lengths
from streamvit.io.source import Input, ReadOptions, Source

DEFAULTS = ReadOptions()


def open_input(path: str | os.PathLike[str], options: ReadOptions = DEFAULTS) -> Catalogue:
    """The sequences of a file, a store, or standard input for `-`. It is a mapping by name too."""
    return Catalogue(open_path(os.fspath(path), options), options)


def as_source(
    x: Any, *, lengths: Any = None, positions: Any = None, options: ReadOptions = DEFAULTS
) -> Source:
    """The source for anything that a Python caller passes as observations."""
    plain = type(x) is np.ndarray and x.dtype.kind not in "OT"
    source = array_source(x) if plain else _source_of(x, options)
    if lengths is None and positions is None:
        return source
    total = source.measure()
    lengths = source.lengths if lengths is None else checked_lengths(lengths, total)
    sites = None
    if positions is not None:
        sites = as_source(positions, options=options)
        check_sites(sites, total, lengths)
    return Placed(source, sites, lengths)


def _source_of(x: Any, options: ReadOptions) -> Source:
    if isinstance(x, Source):
        return x
    if isinstance(x, str):
        return ArraySource(np.frombuffer(x.encode(), "S1") if x.isascii() else np.array([x]).view("U1"))
    if isinstance(x, bytes | bytearray):
        return ArraySource(np.frombuffer(x, "S1"))
    if isinstance(x, Input | os.PathLike):
        return _only_sequence(x if isinstance(x, Input) else open_input(x, options))
    if (stored := _stored_source(x, options)) is not None:
        return stored
    source = array_source(_array_of(x))
    if hasattr(x, "columns") and all(isinstance(name, str) for name in x.columns):  # a data frame
        source.columns = tuple(x.columns)
    return source


def _only_sequence(opened: Input) -> Source:
    named = opened if isinstance(opened, Catalogue) else Catalogue(opened, DEFAULTS)
    if len(named) != 1:
        raise InputError(
            f"{opened.origin} holds {len(named):,} sequences. Choose one by name, "
            f"as in sv.open(path)[{next(iter(named), 'chr1')!r}]."
        )
    return next(iter(named.values()))


def _stored_source(x: Any, options: ReadOptions) -> Source | None:
    def is_a(module: str, name: str) -> bool:  # whoever has such an object has imported its library
        return isinstance(x, getattr(sys.modules.get(module), name, ()))

    if is_a("zarr", "Array"):
        from streamvit.io.zarr_arrays import zarr_source

        return zarr_source(x, options)
    if is_a("h5py", "Dataset"):
        from streamvit.io.hdf5_arrays import hdf5_source

        return hdf5_source(x, options)
    if is_a("dask.array", "Array"):
        from streamvit.io.dask_arrays import DaskSource

        return DaskSource(x, options)
    if is_a("zarr", "Group") or is_a("h5py", "Group"):
        raise InputError("The observations are a group of arrays. Choose one by name, as in group['chr1'].")
    return None


def _array_of(x: Any) -> np.ndarray:
    if isinstance(x, np.ma.MaskedArray) and x.dtype.kind in "biuf":  # masked means missing
        return x.filled(np.nan) if x.dtype.kind == "f" else np.ma.filled(x.astype(np.int64), -1)
    try:
        array = np.asanyarray(x)
        if array.dtype.kind in "OT" and array.ndim:
            array = np.array(array.tolist())
            return array.astype(np.float64) if array.dtype.kind == "O" else array  # None becomes NaN
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The observations do not make an array ({error}).\n"
            "For several sequences, join them and give `lengths`."
        ) from error
    if not array.ndim:
        raise InputError(f"The observations are a {type(x).__name__}. Give an array, a list or a string.")
    return array
