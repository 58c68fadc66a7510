"""Fuzz ChromHMM's model files. Form feeds split an input into the model, its labels and its colours."""

import warnings
from pathlib import Path

import driver

with driver.instrumented():
    from streamvit.model import load_model

MODEL = b"""2\t1\tE\t-1.5E3\t200
probinit\t1\t1.0
probinit\t2\t0.0
transitionprobs\t1\t1\t0.9
transitionprobs\t1\t2\t0.1
transitionprobs\t2\t1\t2.5E-1
transitionprobs\t2\t2\t0.75
emissionprobs\t1\t0\tCTCF\t0\t0.8
emissionprobs\t1\t0\tCTCF\t1\t0.2
emissionprobs\t2\t0\tCTCF\t0\t0.0
emissionprobs\t2\t0\tCTCF\t1\t1.0
"""


def load(path: Path) -> None:
    model, *others = path.read_bytes().split(b"\f")
    path.write_bytes(model)
    options = {}
    for option, content in zip(("labels", "colors"), others, strict=False):
        options[option] = path.with_name(option)
        options[option].write_bytes(content)
    load_model(path, **options)


warnings.simplefilter("ignore")
driver.fuzz(load, {"model.txt": MODEL, "all.txt": MODEL + b"\fE1\tTss\n2\tQuies\n\f1\t255,0,0\n2\t#00ff00\n"})
