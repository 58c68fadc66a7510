"""The JSON model file, to and from text."""

import difflib
import itertools
import json
import math
from collections import Counter
from typing import Any

from streamvit.errors import ModelError
from streamvit.model.checks import listed, shown
from streamvit.model.distance import Power
from streamvit.model.emissions import TYPES, from_json
from streamvit.model.hmm import HMM, is_built_in, parts_of
from streamvit.model.names import check_state_count, state_names

VERSION = 1
REQUIRED = ("states", "start", "transitions", "emissions")
OPTIONAL = ("version", "description", "labels", "colors", "end", "distance", "scores")

_LARGEST_DENSE = 1 << 20  # entries; a larger matrix of mostly zeros is saved in the sparse form


def parse(text: str) -> dict[str, Any]:
    """Arguments for `HMM`, or for `HMM.from_scores` if "scores" is among them and true."""
    document = _document(text)
    _check_keys(document)
    document.pop("version", None)
    k = len(listed(document["states"], "states"))
    check_state_count(k)
    document["states"] = state_names(document["states"], k)
    if not isinstance(document.get("scores", False), bool):
        raise ModelError(f"scores is {shown(document['scores'])}. Give true or false.")
    if document.get("scores"):
        for key in "start", "transitions", "end":  # JSON has no -inf, so null stands for it
            if document.get(key) is not None:
                document[key] = _replaced(document[key], None, -math.inf)
    distance = document.pop("distance", None)
    if distance not in (None, "power"):
        raise ModelError(f'distance is {shown(distance)}. Give "power", or leave it out.')
    if distance:
        document["transitions"] = Power(document["transitions"])
    document["emissions"] = from_json(document["emissions"], document["states"])
    return document


def render(model: HMM) -> str:
    """Text from which `parse` gives the same model, to the last bit."""
    matrix = model.matrix
    if matrix is None:
        raise ModelError("transitions that are a Python function cannot be saved. Power(matrix) can be.")
    for part in itertools.filterfalse(is_built_in, parts_of(model.emissions)):
        raise ModelError(
            f"{type(part).__name__} emissions cannot be saved. "
            f"A model file holds these types: {', '.join(TYPES)}."
        )
    sparse = matrix.form != "dense" or model.k**2 > max(_LARGEST_DENSE, 4 * len(matrix.values))
    weights = {
        "start": model.start.tolist(),
        "transitions": matrix.named() if sparse else matrix.dense().tolist(),
        "end": None if model.end is None else model.end.tolist(),
    }
    document = {
        "version": VERSION,
        "description": model.description,
        "states": model.states,
        "labels": None if model.labels == model.states else model.labels,
        "colors": model.colors and [f"#{bytes(color).hex()}" for color in model.colors],
        "scores": None if model.normalised else True,
        "distance": "power" if model.distance else None,
        **(weights if model.normalised else _replaced(weights, -math.inf, None, depth=3)),
        "emissions": model.emissions.to_json(),  # type: ignore[attr-defined]
    }
    return _laid_out({key: value for key, value in document.items() if value is not None}) + "\n"


def _document(text: str) -> dict[str, Any]:
    if not text.lstrip().startswith("{"):
        found = f"starts with {shown(text.lstrip()[:80])}" if text.strip() else "is empty"
        raise ModelError(f"the file {found}. Give a model file: a JSON object, or ChromHMM's model.")
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        found = shown(text[error.pos : error.pos + 20]) if error.pos < len(text) else "the end of the file"
        raise ModelError(
            f"line {error.lineno}, column {error.colno}, at {found}: {error.msg}. "
            "Write plain JSON, with double quotes and without comments or trailing commas."
        ) from None
    except RecursionError:
        raise ModelError(
            "lists or objects are nested too deeply. A model needs five levels at most."
        ) from None
    except ValueError:
        raise ModelError("a number has thousands of digits. Write it with fewer.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ModelError(f"the key {shown(key)} is repeated. Keep one.")
    return mapping


def _check_keys(document: dict[str, Any]) -> None:
    """The version comes first, since a newer file may have keys that are unknown here."""
    version = document.get("version", VERSION)
    if type(version) not in (int, float) or not version >= 1:
        raise ModelError(f"version is {shown(version)}. Give the number {VERSION}, or leave it out.")
    if version > VERSION:
        raise ModelError(
            f"the file has version {shown(version)}, and this streamvit reads up to {VERSION}. "
            "Upgrade streamvit."
        )
    known = REQUIRED + OPTIONAL
    for key in document:
        if key not in known:
            similar = difflib.get_close_matches(key[:40].lower(), known, 1)
            remedy = f"Did you mean {similar[0]!r}?" if similar else f"The keys are {', '.join(known)}."
            raise ModelError(f"the key {shown(key)} is unknown. {remedy}")
    for key in REQUIRED:
        if key not in document:
            raise ModelError(f"the key {key!r} is missing. A model needs {', '.join(REQUIRED)}.")


def _replaced(value: Any, old: Any, new: Any, depth: int = 2) -> Any:
    """A copy with `new` for each `old`, within `depth` levels of lists and mappings."""
    if depth and isinstance(value, list):
        return [_replaced(item, old, new, depth - 1) for item in value]
    if depth and isinstance(value, dict):
        return {key: _replaced(item, old, new, depth - 1) for key, item in value.items()}
    return new if value == old else value


def _laid_out(value: Any, indent: str = "") -> str:
    """JSON with a row of numbers on each line, where `json.dumps` would give each number a line."""
    inner = indent + "  "
    if isinstance(value, dict) and any(isinstance(item, dict | list) for item in value.values()):
        lines = [f"{_laid_out(key)}: {_laid_out(item, inner)}" for key, item in value.items()]
        brackets = "{}"
    elif isinstance(value, list) and value and isinstance(value[0], list):
        lines, brackets = [_laid_out(item, inner) for item in value], "[]"
    else:
        return json.dumps(value, ensure_ascii=False)
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{brackets[1]}"
