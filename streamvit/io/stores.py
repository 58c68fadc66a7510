"""What files and folders of named arrays have in common."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from streamvit.errors import InputError
from streamvit.io import layout
from streamvit.io.arrays import Sliceable
from streamvit.io.catalogue import Indexed, Placer, check_found, natural_order
from streamvit.io.fingerprints import stamp
from streamvit.io.placed import Placed
from streamvit.io.source import ReadOptions, Source
from streamvit.io.tiles import TileCache, TiledSource


def described(
    values: TiledSource,
    attributes: Mapping[str, Any],
    what: str,
    open_sites: Callable[[str], TiledSource],
    cache: TileCache | None,
) -> Source:
    """An array with what its attributes say, if it is one of ours."""
    description = layout.describe(attributes, what)
    values.columns, values.cache = description.columns, cache or values.cache
    source: Sliceable = values
    if description.sites is not None:
        sites = open_sites(description.sites)
        if sites.length != values.length:
            raise InputError(
                f"{what} has {values.length:,} values and {sites.length:,} sites. Write it again."
            )
        sites.cache = values.cache
        source = Placed(values, sites)
    source.bins, source.description = description.bins, description
    return source


class Store(Indexed):
    """Sequences under keys, each opened when it is asked for."""

    _keys: dict[str, str]  # by name, in order

    def __init__(self, path: str, options: ReadOptions) -> None:
        self.origin, self.path, self.options = path, os.path.abspath(path), options
        self.stem = Path(self.path).stem
        self.cache = TileCache()
        self._place = Placer(options)

    @abstractmethod
    def open(self, key: str, what: str) -> Source:
        """The source under a key. Messages call it `what`."""

    def listed(self, attributes: Mapping[str, Any], find: Callable[[], Iterable[str]]) -> dict[str, str]:
        """The keys that the root's attributes list or, in another program's store, that `find` finds."""
        keys = layout.listed_sequences(attributes, self.origin)
        if keys is None:
            keys = {key: key for key in sorted(find(), key=natural_order)}
        return keys

    def selected(self) -> dict[str, str]:
        if not self._keys:
            raise InputError(f"{self.origin} holds no sequences. Check the step that made it.")
        wanted = set(self.options.sequences)
        check_found(wanted - self._keys.keys(), self._keys, self.origin)
        return {name: key for name, key in self._keys.items() if not wanted or name in wanted}

    def source(self, name: str) -> Source:
        source = self.open(self._keys[name], self.origin if self.bare else f"{self.origin}, {name}")
        source.name, source.origin = name, self.origin
        return self._place(source)

    def index(self) -> Mapping[str, Source]:
        return _Opener(self)

    def fingerprint(self) -> str | None:
        return stamp(self.path)


class _Opener(Mapping[str, Source]):
    def __init__(self, store: Store) -> None:
        self._store, self._names = store, store.selected()

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Source:
        return self._store.source(name)
