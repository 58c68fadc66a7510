"""The layout of our zarr and HDF5 stores, for those who write them and those who read them.

    /                    streamvit_format, kind, bare, sequences (the escaped names, in order)
      <key>              one array per sequence: streamvit_format, kind, log_prob, states, labels, colors,
                         columns, and either bin_first, bin_step and bin_limit, or sites
      %sites/<key>       int64 coordinates, where a sequence's positions are uneven sites

A bare zarr store is the array itself, with %sites inside its folder. The `sites` attribute is always a
path from the top of the store. Readers take the attributes as zarr or h5py gives them.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from streamvit.errors import InputError
from streamvit.io.source import Bins, Source

VERSION = 1
VERSION_KEY = "streamvit_format"
SITES = "%sites"  # no name escapes to this
LONGEST_KEY = 200  # bytes; file systems allow 255

# Separators, control characters, bytes that were not UTF-8, and the starts of names that zarr reserves.
_UNSAFE = re.compile(r"[%/\\\x00-\x1f\x7f\udc80-\udcff]|^\.|^_(?=_)|^z(?=arr\.json\Z)")


class Description(NamedTuple):
    """What an array's attributes say about it. Another program's array has the defaults."""

    kind: str | None = None  # "path", "probabilities" or "observations"
    bins: Bins | None = Bins()  # None where there are `sites`
    sites: str | None = None  # the array of coordinates, as a path from the top of the store
    columns: tuple[str, ...] | None = None
    states: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    colors: tuple[tuple[int, ...], ...] | None = None
    log_prob: float | None = None


def escape(name: str) -> str:
    """A name as one harmless part of a path. Ordinary names are unchanged."""
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]) & 0xFF:02X}", name) or "%"


def unescape(text: str) -> str:
    return "" if text == "%" else unquote(text, errors="surrogateescape")


def key_of(name: str) -> str:
    """Where a sequence is stored. A name too long for a file is cut, and is whole only in the root's list."""
    key = escape(name).encode()
    if len(key) > LONGEST_KEY:
        key = key[: LONGEST_KEY - 34] + b"%~" + hashlib.sha256(key).hexdigest()[:32].encode()
    return key.decode(errors="ignore")


def sites_key(key: str) -> str:
    return f"{SITES}/{key}"


def root_attributes(names: Sequence[str], bare: bool) -> dict[str, Any]:
    """What the root says about the sequences."""
    return {VERSION_KEY: VERSION, "bare": bare, "sequences": [escape(name) for name in names]}


def model_attributes(
    kind: str, states: Sequence[str], labels: Sequence[str], colors: Sequence[Sequence[int]] | None
) -> dict[str, Any]:
    """What the root and every array say about their values."""
    optional = {"states": states, "labels": labels, "colors": () if colors is None else colors}
    return {VERSION_KEY: VERSION, "kind": kind} | {
        name: list(values) for name, values in optional.items() if len(values)
    }


def source_attributes(source: Source, with_columns: bool) -> dict[str, Any]:
    """What an array says about where its positions lie, and about its columns."""
    attributes: dict[str, Any] = {"columns": list(source.columns)} if with_columns and source.columns else {}
    if source.bins is None:
        return attributes | {"sites": sites_key(key_of(source.name))}
    bins = {"bin_first": source.bins.first, "bin_step": source.bins.step, "bin_limit": source.bins.limit}
    return attributes | {name: int(value) for name, value in bins.items() if value is not None}


def is_ours(attributes: Mapping[str, Any], origin: str) -> bool:
    """Whether streamvit wrote this root or array. A version that we cannot read is an error."""
    version = attributes.get(VERSION_KEY)
    if version is not None and str(version) != str(VERSION):
        raise InputError(
            f"{origin} has streamvit's store format {version}, and this streamvit reads format {VERSION}.\n"
            "Upgrade streamvit to read it."
        )
    return version is not None


def is_bare(attributes: Mapping[str, Any]) -> bool:
    """Whether the root of one of our HDF5 files stands for a bare array."""
    return VERSION_KEY in attributes and bool(attributes.get("bare"))


def listed_sequences(attributes: Mapping[str, Any], origin: str) -> dict[str, str] | None:
    """From a root's attributes, each sequence's name and key, in order. None for another program's store."""
    if not is_ours(attributes, origin) or "sequences" not in attributes:
        return None
    return {name: key_of(name) for name in map(unescape, _texts(attributes["sequences"]))}


def describe(attributes: Mapping[str, Any], origin: str) -> Description:
    """Read an array's attributes."""
    if not is_ours(attributes, origin):
        return Description()
    get = attributes.get
    try:
        limit = int(attributes["bin_limit"]) if "bin_limit" in attributes else None
        bins = Bins(int(get("bin_first", 0)), int(get("bin_step", 1)), limit)
        if bins.first < 0 or bins.step < 1:
            raise ValueError(f"bin_first is {bins.first} and bin_step is {bins.step}")
        return Description(
            kind=get("kind"),
            bins=None if "sites" in attributes else bins,
            sites=sites_key(_sites_part(attributes["sites"])) if "sites" in attributes else None,
            columns=_texts(get("columns", ())) or None,
            states=_texts(get("states", ())),
            labels=_texts(get("labels", ())),
            colors=tuple(tuple(map(int, color)) for color in get("colors", ())) or None,
            log_prob=float(attributes["log_prob"]) if "log_prob" in attributes else None,
        )
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{origin}: its attributes are damaged ({error}).\nWrite the store again."
        ) from error


def _sites_part(path: str) -> str:
    """The key in a `sites` attribute, which must not lead out of the store."""
    key = str(path).removeprefix(SITES + "/")
    if re.search(r"[/\\]|^\.|^$", key):
        raise ValueError(f"sites is {path!r}")
    return key


def _texts(values: Any) -> tuple[str, ...]:
    return tuple(map(str, values))
