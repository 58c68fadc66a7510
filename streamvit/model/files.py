"""Finding, reading and writing model files. The formats have modules of their own."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from streamvit.errors import ModelError, OutputError
from streamvit.model import chromhmm, json_format
from streamvit.model.hmm import HMM

MAX_FILE_BYTES = 128 << 20

PathLike = str | os.PathLike[str]


def load_model(path: PathLike, *, labels: PathLike | None = None, colors: PathLike | None = None) -> HMM:
    """Read a JSON or ChromHMM model file, or an example model by its bare name, such as "cpg8".

    `labels` and `colors` are ChromHMM's files of a state and its label, or its colour, on each line.
    """
    path = model_path(path)
    with _naming(path):
        text = _read(path)
        arguments = chromhmm.parse_model(text) if chromhmm.is_model(text) else json_format.parse(text)
        states = arguments["states"]
    if labels is not None:
        with _naming(labels):
            arguments["labels"] = chromhmm.parse_labels(_read(labels), states)
    if colors is not None:
        with _naming(colors):
            arguments["colors"] = chromhmm.parse_colors(_read(colors), states)
    with _naming(path):
        return (HMM.from_scores if arguments.pop("scores", False) else HMM)(**arguments)


def save_model(model: HMM, path: PathLike) -> None:
    """Write a model file beside `path`, sync it and rename it into place."""
    content = json_format.render(model).encode(errors="backslashreplace")
    if len(content) > MAX_FILE_BYTES:
        raise OutputError(
            f"{path}: the model takes {len(content) >> 20:,} MiB, and a model file may take "
            f"{MAX_FILE_BYTES >> 20}. Give it sparse transitions, or keep its arrays with numpy."
        )
    target = Path(os.path.realpath(path))
    draft = target.parent / f".streamvit-{secrets.token_hex(8)}"
    try:
        with open(draft, "xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OutputError(f"{path}: {error.strerror}. Save the model where it can be written.") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def example_models() -> dict[str, Path]:
    """The models that come with streamvit, by name. A wheel has them inside it; a checkout, beside it."""
    package = Path(__file__).resolve().parents[1]
    folder = package / "data" if (package / "data").is_dir() else package.parent / "data"
    return {path.stem: path for path in sorted(folder.glob("*.json"))}


def model_path(name: PathLike) -> Path:
    """The file that a model's name stands for: itself if there is one, else the example of that name."""
    if not isinstance(name, str | os.PathLike):
        raise ModelError(f"the model is a {type(name).__name__}. Give the path of a model file.")
    if os.path.exists(name) and not os.path.isdir(name):
        return Path(name)
    examples = example_models()
    if os.fspath(name) not in examples:
        problem = "this is a folder" if os.path.isdir(name) else "there is no such file"
        raise ModelError(f"{name}: {problem}. Give a model file, or an example: {', '.join(examples)}.")
    return examples[os.fspath(name)]


@contextlib.contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None


def _read(path: PathLike) -> str:
    try:
        with open(path, "rb") as file:
            # A pipe has no size to ask for, so the reading is bounded too.
            too_big = os.fstat(file.fileno()).st_size > MAX_FILE_BYTES
            content = b"" if too_big else file.read(MAX_FILE_BYTES + 1)
        if too_big or len(content) > MAX_FILE_BYTES:
            raise ModelError(
                f"the file is above the {MAX_FILE_BYTES >> 20} MiB that a model file may take. "
                "Check that it is the model, and write a large model's transitions in the sparse form."
            )
        return content.decode("utf-8-sig")
    except OSError as error:
        raise ModelError(f"{error.strerror}. Give a file that can be read.") from None
    except UnicodeDecodeError as error:
        raise ModelError(
            f"byte {error.start:,} is not UTF-8 text. Give a model file, uncompressed and saved as UTF-8."
        ) from None
