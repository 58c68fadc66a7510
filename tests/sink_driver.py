"""Drives a sink as a job does, for the sinks' tests."""

import itertools
import json

import numpy as np

from streamvit.io.sinks import make_sink
from streamvit.io.source import Source

SCORED = np.dtype([("state", np.uint8), ("probability", np.float64)])


class Given(Source):
    """A sequence whose `values` are what the sink is to be given."""

    def __init__(self, name, values, sites=None, **facts):
        self.name, self.values, self.sites, self.length = name, values, sites, len(values)
        if sites is not None:
            self.bins = None
        vars(self).update(facts)

    def read(self, start, stop):
        return self.values[start:stop]

    def positions(self, start, stop):
        return self.sites[start:stop]

    def fingerprint(self):
        return ""


def scored(states, probabilities):
    return np.rec.fromarrays([states, probabilities], dtype=SCORED).view(np.ndarray)


def opened(out, content, token=None, memory=1 << 26):
    sink = make_sink(out, content, out.with_name(out.name + ".work"), memory)
    sink.open(json.loads(json.dumps(token)))
    return sink


def write(out, content, sources, seed=None, memory=1 << 26):
    """Write whole sequences or, given a seed, random blocks with commits, lost work and resumes between."""
    rng = np.random.default_rng(seed)
    sink = opened(out, content, memory=memory)
    for source in sources:
        sink.begin(source)
        cuts = [] if seed is None else sorted(rng.integers(0, source.length + 1, 6))
        for start, stop in itertools.pairwise([0, *cuts, source.length]):
            sink.append(source.values[start:stop])
            if seed is not None and rng.random() < 0.7:
                token = sink.commit()
                if rng.random() < 0.6:
                    sink.append(source.values[stop:][::-1])
                    sink.end({"log_prob": 0.0})
                    sink.finish()
                    sink.close()
                    sink = opened(out, content, token, memory=int(rng.choice([1 << 16, 1 << 26])))
                    sink.begin(source)
        sink.end({"log_prob": -1.5 * source.length})
    sink.finish().rename(out)
    sink.close()
    return out


def files_of(path):
    """The bytes of a file, or of every file in a tree and the names of its folders."""
    paths = sorted(path.rglob("*")) if path.is_dir() else [path]
    return {str(file.relative_to(path)): file.is_file() and file.read_bytes() for file in paths}
