"""A chrom.sizes file, or a FASTA index: each line begins with a chromosome's name and length."""

import re
from pathlib import Path

from streamvit.io.compression import open_bytes
from streamvit.io.tracks.text import Text, quoted

_ENTRY = re.compile(r'\s*"?([^\s",;]+)"?[\s,;]+"?([1-9]\d{0,12})(?:"|[\s;]|$)')


def read_sizes(path: Path) -> dict[str, int]:
    sizes: dict[str, int] = {}
    with open_bytes(path) as stream:
        file = Text(stream)
        for block in file.blocks():
            for number, line in enumerate(block.text.decode().split("\n"), block.line):
                if entry := _ENTRY.match(line):
                    if sizes.setdefault(entry[1], int(entry[2])) != int(entry[2]):
                        raise file.error(number, f"{quoted(entry[1])} has a second length. Remove one.")
                elif line.strip() and not line.startswith("#") and (sizes or re.search(r"\d", line)):
                    raise file.error(number, f"{quoted(line)} is not a name and a length. Correct the line.")
    return sizes
