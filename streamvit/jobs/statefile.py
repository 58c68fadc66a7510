"""The bytes of a state file: a line with a checksum, then JSON. docs/resume.md describes the fields."""

import base64
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from streamvit.errors import DamagedWork, ResumeError

VERSION = 1


def encode(record: dict[str, Any]) -> bytes:
    body = json.dumps({"version": VERSION, **record}, default=_from_numpy).encode()
    return _checksum(body) + b"\n" + body


def load(path: Path) -> dict[str, Any]:
    checksum, _, body = path.read_bytes().partition(b"\n")
    if checksum != _checksum(body):
        raise DamagedWork(f"{path} fails its checksum.")
    record: dict[str, Any] = json.loads(body, object_hook=_to_numpy)
    if record["version"] != VERSION:
        raise ResumeError(
            f"{path} has format version {record['version']}, and this streamvit reads version {VERSION}.\n"
            f"Finish the job with the streamvit that began it, or delete {path.parent} to start again."
        )
    return record


def _checksum(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()


def _from_numpy(value: np.ndarray | np.generic) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return {"$array": [dtype_to_descr(value.dtype), value.shape, base64.b64encode(value.tobytes()).decode()]}


def _to_numpy(mapping: dict[str, Any]) -> Any:
    if "$array" not in mapping:
        return mapping
    dtype, shape, data = mapping["$array"]
    return np.frombuffer(base64.b64decode(data), descr_to_dtype(dtype)).reshape(shape).copy()
