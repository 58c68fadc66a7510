"""Which reader a path needs. Content decides, and the suffix only where content cannot."""

import os
import re

from streamvit.errors import InputError
from streamvit.io.compression import is_pipe, origin_of, peek_head
from streamvit.io.source import Input, ReadOptions

_HDF5 = b"\x89HDF\r\n\x1a\n"
_FASTA_TEXT = re.compile(rb"(\xef\xbb\xbf)?\s*[>;]")
_SUFFIXES = {
    "FASTA": r"fa|fasta|fna|faa|fas|ffn|frn|fsa|mfa|psmcfa",
    "HDF5": r"h5|hdf5|hdf|he5",
    ".npy": r"npy",
    "2bit": r"2bit",
}
_MAGIC = {_HDF5: "HDF5", b"\x93NUMPY": ".npy", b"\x43\x27\x41\x1a": "2bit", b"\x1a\x41\x27\x43": "2bit"}


def _format_of(path: str, head: bytes) -> str | None:
    for magic, kind in _MAGIC.items():
        if head.startswith(magic):
            return kind
    if any(head.startswith(_HDF5, block) for block in (512, 1024, 2048)):  # behind a user block
        return "HDF5"
    for kind, suffixes in _SUFFIXES.items():
        if re.search(rf"\.({suffixes})(\.(b?gz|xz|bz2))?$", path, re.IGNORECASE):
            return "FASTA" if _FASTA_TEXT.match(head) else kind
    # A spreadsheet's empty first row is all semicolons, and a table has no headers.
    if not head.strip() or (
        _FASTA_TEXT.match(head) and not re.search(r"\.[ct]sv(\.\w+)?$", path, re.IGNORECASE)
    ):
        return "FASTA"
    return None


def open_path(path: str, options: ReadOptions) -> Input:
    """The reader for a path. A format's library is imported only when that format is met."""
    if path != "-" and os.path.isdir(path):
        from streamvit.io.zarr_arrays import ZarrStore, is_zarr

        if not is_zarr(path):
            raise InputError(f"{path} is a folder, but not a zarr store. Name a file in it, or a store.")
        return ZarrStore(path, options)
    head, compressed = peek_head(path, options.threads)
    kind = _format_of(path, head)
    if kind == "FASTA":
        from streamvit.io.fasta import FastaInput

        return FastaInput(path, options, compressed=compressed)
    if kind is None:
        return _open_track(path, head, options)
    if compressed or is_pipe(path):
        raise InputError(
            f"{origin_of(path)}: {kind} cannot be read compressed or piped. Give the file itself."
        )
    if kind == "HDF5":
        from streamvit.io.hdf5_arrays import Hdf5Store

        return Hdf5Store(path, options)
    if kind == "2bit":
        from streamvit.io.twobit import TwoBitFile

        return TwoBitFile(path, options)
    from streamvit.io.npy import NpyFile

    return NpyFile(path, options)


def _open_track(path: str, head: bytes, options: ReadOptions) -> Input:
    from streamvit.io.tracks import is_track, open_track

    if is_track(path, head):
        return open_track(path, options)
    hint = {b"@": " It looks like FASTQ or SAM.", b"{": " It looks like a model, which comes first."}
    raise InputError(
        f"{origin_of(path)} begins with {head[:16]!r}, which is no format that streamvit reads."
        f"{hint.get(head.lstrip()[:1], '')}\n"
        "Give FASTA, 2bit, zarr, HDF5, .npy, wig, bedGraph, bigWig, CSV, TSV or a ChromHMM binarised file."
    )
