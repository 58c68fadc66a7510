"""Outputs: the file's name picks the format, and the format its sink. base.py has the contract."""

import importlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamvit.errors import OutputError
from streamvit.io import layout
from streamvit.io.sinks.base import Content, Sink, Token

__all__ = ["FORMATS", "Content", "Sink", "Token", "make_sink", "output_format", "stored_array"]


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    kinds: tuple[str, ...]  # of Content
    sink: str  # module.Class, imported only when it is used


_ARRAYS = ("path", "probabilities", "observations")
FORMATS = {
    "bed": Format((".bed", ".bed.gz"), ("path", "scored"), "bed.BedSink"),
    "bedgraph": Format((".bedgraph", ".bedgraph.gz", ".bg", ".bg.gz"), ("probabilities",), "bed.BedSink"),
    "bigwig": Format((".bw", ".bigwig"), ("probabilities",), "bigwig.BigWigSink"),
    "zarr": Format((".zarr",), _ARRAYS, "zarr.ZarrSink"),
    "hdf5": Format((".h5", ".hdf5"), _ARRAYS, "hdf5.Hdf5Sink"),
    "npy": Format((".npy",), _ARRAYS, "npy.NpySink"),
    "fasta": Format((".fa", ".fa.gz", ".fasta", ".fasta.gz"), ("observations",), "fasta.FastaSink"),
    "csv": Format((".csv", ".csv.gz"), ("observations",), "table.CsvSink"),
    "tsv": Format((".tsv", ".tsv.gz"), ("observations",), "table.TsvSink"),
}
_KINDS = {
    "path": "a path of states",
    "scored": "segments with their mean posterior",
    "probabilities": "probabilities",
    "observations": "observations",
}


def output_format(out: Path | str | None) -> str:
    """A key of FORMATS, from the end of the name in either case. Standard output (None) takes BED."""
    if out is None:
        return "bed"
    for name, entry in FORMATS.items():
        if Path(out).name.lower().endswith(entry.suffixes):
            return name
    raise OutputError(f"{out}: the name does not say which format to write.\nEnd it in {_suffixes(None)}.")


def make_sink(out: Path | None, content: Content, folder: Path | None, memory: int) -> Sink:
    """The sink for `out`, which will work inside `folder`. Nothing is touched until it is opened."""
    name = output_format(out)
    if content.kind not in FORMATS[name].kinds:
        raise OutputError(
            f"{out or 'standard output'}: the {name} format cannot hold {_KINDS[content.kind]}.\n"
            f"Name an output that ends in {_suffixes(content.kind)}."
        )
    if content.bed9 and name != "bed":
        raise OutputError(f"{out}: only BED has a nine-column form.\nName an output that ends in .bed.")
    module, _, sink = FORMATS[name].sink.partition(".")
    return getattr(importlib.import_module(f"{__name__}.{module}"), sink)(out, content, folder, memory)


def stored_array(out: Path | str) -> Any:
    """A bare result, opened for reading without loading it. None if the format is not an array's."""
    name = output_format(out)
    if name == "zarr":
        import zarr

        return zarr.open_array(Path(out), mode="r")
    if name == "hdf5":
        import h5py

        file = h5py.File(out, "r", locking=False)
        (key,) = (layout.listed_sequences(file.attrs, str(out)) or {}).values()
        return file[key]
    return np.load(out, mmap_mode="r") if name == "npy" else None


def _suffixes(kind: str | None) -> str:
    usual = [entry.suffixes[0] for entry in FORMATS.values() if kind is None or kind in entry.kinds]
    return " or ".join(filter(None, [", ".join(usual[:-1]), usual[-1]]))
