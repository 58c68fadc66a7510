"""Fuzz the JSON model file. A model that loads must also survive saving and loading again."""

import json
import warnings
from pathlib import Path

import driver

with driver.instrumented():
    from streamvit.model import example_models, load_model

TWO_STATES = {
    "states": ["a", "b"],
    "start": [1, 0],
    "transitions": {"a": {"a": 0.5, "b": 0.5}, "b": {"b": 1}},
}
POISSON = {"type": "poisson", "rates": [1, 2], "missing": [9]}
MODELS = [
    {"emissions": POISSON, "version": 1, "distance": "power", "end": [0, 1], "labels": ["x", "x"]},
    {"emissions": {"type": "gaussian", "means": [[0], [1]], "variances": [[[1]], [[2]]], "columns": ["x"]}},
    {"emissions": {"type": "independent", "parts": [POISSON]}, "colors": ["#00ff00", [1, 2, 3]]},
    {"emissions": {"type": "categorical", "scores": [[0, None], [1, 2]]}, "scores": True, "end": [None, 0]},
    {"emissions": {"type": "bernoulli", "probabilities": [0, 1]}, "colors": {"a": "1,2,3", "b": "0,0,0"}},
]


def round_trip(path: Path) -> None:
    model = load_model(path)
    model.save(path)
    assert load_model(path).fingerprint() == model.fingerprint()


warnings.simplefilter("ignore")
seeds = {f"{name}.json": example_models()[name].read_bytes() for name in ("gc2", "casino")}
seeds |= {f"{index}.json": json.dumps(TWO_STATES | model).encode() for index, model in enumerate(MODELS)}
driver.fuzz(round_trip, seeds)
