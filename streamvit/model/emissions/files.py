"""Emissions from their entry in a model file."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from streamvit.errors import ModelError
from streamvit.model.emissions.bernoulli import Bernoulli
from streamvit.model.emissions.binomial import Binomial
from streamvit.model.emissions.builtin import BuiltIn
from streamvit.model.emissions.categorical import Categorical
from streamvit.model.emissions.gaussian import Gaussian
from streamvit.model.emissions.independent import Independent
from streamvit.model.emissions.loglikelihood import LogLikelihood
from streamvit.model.emissions.negative_binomial import NegativeBinomial
from streamvit.model.emissions.parameters import RowError
from streamvit.model.emissions.poisson import Poisson

_CLASSES = (Categorical, LogLikelihood, Bernoulli, Gaussian, Poisson, NegativeBinomial, Binomial, Independent)
TYPES: dict[str, type[BuiltIn]] = {emission.kind: emission for emission in _CLASSES}


def from_json(entry: Any, states: Sequence[str] = ()) -> BuiltIn:
    """The inverse of `to_json`. Given the states' names, a message about a row names its state."""
    if not isinstance(entry, Mapping):
        raise ModelError(f'emissions must be an object with a "type", not {entry!r:.60}.')
    arguments = dict(entry)
    kind = arguments.pop("type", None)
    if not isinstance(kind, str) or kind not in TYPES:
        found = "missing" if kind is None else f"{kind!r:.60}"
        raise ModelError(f"emissions.type is {found}. Choose from {', '.join(TYPES)}.")
    keys = inspect.signature(TYPES[kind]).parameters
    for key in arguments:
        if key not in keys:
            raise ModelError(f"emissions has the unknown key {key!r:.60}. {kind} takes {', '.join(keys)}.")
    for key, parameter in keys.items():
        if parameter.default is parameter.empty and key not in arguments:
            raise ModelError(f"emissions.{key} is missing. Add it: {kind} emissions need it.")
    try:
        if isinstance(arguments.get("parts"), list):
            arguments["parts"] = [from_json(part) for part in arguments["parts"]]
        return TYPES[kind](**arguments)
    except RowError as error:
        if error.row < len(states):
            error.state = states[error.row]
        raise
