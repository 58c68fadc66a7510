import json
import os

import numpy as np
import pytest
from scipy import sparse

from streamvit.errors import ModelError, OutputError
from streamvit.model import HMM, Power, example_models, files, json_format, load_model
from streamvit.model.emissions import Categorical, Emission, Gaussian, LogLikelihood

pytestmark = pytest.mark.filterwarnings("ignore:.*Rounded rows")

GC = """{
  "states": ["AT", "GC"],
  "start": [0.5, 0.5],
  "transitions": [[0.999, 0.001], [0.001, 0.999]],
  "emissions": {"type": "categorical", "alphabet": "ACGT",
                "probabilities": [[0.3, 0.2, 0.2, 0.3], [0.2, 0.3, 0.3, 0.2]]}
}"""

CHROMHMM = """2\t1\tE\t-1.5E3\t200
probinit\t1\t1.0
probinit\t2\t0.0
transitionprobs\t1\t1\t0.9
transitionprobs\t1\t2\t0.1
transitionprobs\t2\t1\t2.5E-1
transitionprobs\t2\t2\t0.75
emissionprobs\t1\t0\tH3K4 me3\t0\t0.8
emissionprobs\t1\t0\tH3K4 me3\t1\t0.2
emissionprobs\t2\t0\tH3K4 me3\t0\t0.0
emissionprobs\t2\t0\tH3K4 me3\t1\t1.0
"""


@pytest.fixture
def written(tmp_path):
    def write(content, name="model.txt"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def models():
    rows = np.random.default_rng(0).dirichlet(np.ones(3), 3)
    names = {"states": ["é", '"\\', "a/b"], "labels": ["x", "x", "=y"], "colors": [(1, 2, 3)] * 3}
    yield HMM(rows[0], rows, Gaussian(rows, rows), end=[0, 1e-300, 2], description="one\ntwo", **names)
    yield HMM(rows[0], sparse.eye_array(3), Categorical(rows, ["up", "down", "flat"], ["?"]))
    yield HMM(rows[0], Power(rows), LogLikelihood())
    yield HMM.from_scores([0, -np.inf], [[0, -np.inf], [1, 2]], [[-np.inf, 3], [0, 1]], end=[-np.inf, 1])
    yield HMM.from_scores([0, 0], {"0": {"1": 0}})
    yield from map(load_model, example_models())


@pytest.mark.parametrize("model", list(models()))
def test_a_saved_model_is_the_same_model(model, tmp_path):
    model.save(tmp_path / "model.json")
    loaded = load_model(tmp_path / "model.json")
    assert (loaded.fingerprint(), loaded.description) == (model.fingerprint(), model.description)
    assert os.listdir(tmp_path) == ["model.json"]
    assert json.loads((tmp_path / "model.json").read_bytes(), parse_constant=pytest.fail)["version"] == 1


def test_a_large_sparse_model_stays_sparse(tmp_path):
    k = 50_000
    moves = sparse.diags_array([0.5, 0.5, 0.5], offsets=[0, 1, 1 - k], shape=(k, k))
    HMM(np.full(k, 1 / k), moves, Categorical(np.full((k, 2), 0.5))).save(tmp_path / "ring.json")
    assert load_model(tmp_path / "ring.json").transitions["49999"] == {"0": 0.5, "49999": 0.5}


def test_a_failed_save_leaves_the_old_file(written, tmp_path):
    class Own(Emission):
        def log_likelihood(self, observations):
            return observations

    path = written(GC)
    for model in HMM([1], [[1]], Own()), HMM([1], lambda gap: [[1]], LogLikelihood()):
        with pytest.raises(ModelError, match="cannot be saved"):
            model.save(path)
    (tmp_path / "folder").mkdir()
    with pytest.raises(OutputError, match="folder"):
        load_model(path).save(tmp_path / "folder")
    assert path.read_text() == GC
    assert sorted(os.listdir(tmp_path)) == ["folder", "model.txt"]


@pytest.mark.parametrize("text", [GC, CHROMHMM])
def test_a_file_from_windows_is_the_same_model(text, written):
    dressed = "\ufeff\n" + text.replace("\n", " \r\n\r\n")
    assert load_model(written(dressed)).fingerprint() == load_model(written(text)).fingerprint()


def with_key(line):
    return GC.replace("{", "{" + line + ",", 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (">chr1\nACGT", "starts with '>chr1"),
        (GC.encode("utf-16"), "UTF-8"),
        (GC[:-1], "line 7, column 1, at the end of the file"),
        (GC.replace("0.5]", "0.5,]"), "line 3, column 2"),
        (with_key('"lables": []'), "'lables' is unknown. Did you mean 'labels'"),
        (with_key('"start": [1, 0]'), "'start' is repeated"),
        (with_key('"version": 2, "new": 1'), "version 2.*Upgrade"),
        (with_key('"version": true'), "version is True"),
        (with_key('"distance": "cubed"'), "distance is 'cubed'"),
        (with_key('"scores": 1'), "scores is 1"),
        (with_key('"labels": ["a\\tb", "c"]'), "labels, entry 0"),
        (with_key('"labels": ["a", "\\ud800"]'), "labels, entry 1"),
        pytest.param(with_key('"end": ' + "[" * 200_000), "nested too deeply", id="deep"),
        pytest.param(with_key('"end": ' + "1" * 5000), "thousands of digits", id="digits"),
        (GC.replace('"start": [0.5, 0.5],', ""), "'start' is missing"),
        (GC.replace('"type"', '"alphabet": "AC", "type"'), "'alphabet' is repeated"),
        (GC.replace('"alphabet"', '"letters"'), "letters"),
        (GC.replace("[0.5, 0.5]", "[NaN, 0.5]"), "state 'AT' is nan"),
        (GC.replace("[0.5, 0.5]", "[null, 1]"), "state 'AT' is None"),
        (GC.replace("[0.999, 0.001]", "[true, 0.0]"), "state 'AT'.*is True"),
        (GC.replace("[0.2, 0.3, 0.3, 0.2]", "[true, 0.0, 0.0, 0.0]"), "state 'GC'"),
        (GC.replace("0.3, 0.2]]", "0.3, 0.3]]"), "state 'GC'.*1.1"),
        (CHROMHMM[: CHROMHMM.rindex("emissionprobs")], "no line for emissionprobs 2 0 1"),
        (CHROMHMM.replace("2\t1\tE", "60000\t999999999\tE"), "no line for probinit 3"),
        (CHROMHMM.replace("2\t1\tE", "2\t999999999\tE"), "no line for emissionprobs 1 1 0"),
        (CHROMHMM + "probinit\t1\t1.0", "line 12: probinit 1 is repeated"),
        (CHROMHMM.replace("probinit\t2", "probinit\t3"), "line 3: the state is '3'"),
        (CHROMHMM.replace("0.75", "0,75"), "line 7: the probability is '0,75'"),
        (CHROMHMM.replace("0.75", "0.5"), "state 'E2'. sums to 0.75"),
        (CHROMHMM.replace("0.8", "0.7"), "state 1 and mark H3K4 me3 sums to 0.9"),
        (CHROMHMM.replace("me3\t0\t0.0", "me1\t0\t0.0"), "line 10: mark 0 is 'H3K4 me1'"),
    ],
)
def test_a_fault_names_the_file_and_the_place(content, message, written):
    with pytest.raises(ModelError, match=rf"model\.txt: .*{message}"):
        load_model(written(content))


def spoiled(value):
    """Copies of a JSON value, each with one part of it swapped for something else."""
    yield from [
        None,
        True,
        -1,
        1e300,
        10**400,
        float("nan"),
        "",
        "x",
        [],
        [[]],
        [None],
        {},
        {"x": {}},
        [value],
    ]
    if isinstance(value, dict):
        for key in value:
            yield from (value | {key: item} for item in spoiled(value[key]))
    elif isinstance(value, list):
        yield from ([item, *value[1:]] for item in spoiled(value[0]))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("model", list(models())[:5])
def test_a_value_of_the_wrong_kind_gives_a_message_or_a_sound_model(model, written):
    for document in spoiled(json.loads(json_format.render(model))):
        try:
            loaded = load_model(written(json.dumps(document)))
        except ModelError:
            continue
        assert load_model(written(json_format.render(loaded))).fingerprint() == loaded.fingerprint()


def test_a_huge_file_is_refused(written):
    path = written(GC)
    os.truncate(path, files.MAX_FILE_BYTES + 1)
    with pytest.raises(ModelError, match="128 MiB"):
        load_model(path)


def test_an_example_is_found_by_name_unless_a_file_has_it(written, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_model("cpg8").k == 8
    written(GC, "cpg8")
    assert load_model("cpg8").k == 2
    with pytest.raises(ModelError, match=r"cpg9: there is no such file.*casino, cpg8"):
        load_model("cpg9")


def test_a_chromhmm_model_with_its_labels_and_colours(written):
    labels, colors = (
        written("E2\tActive TSS\r\n", "labels"),
        written('# ours\n2;0,0,9\n1\t"255,0,0"\n\n', "colors"),
    )
    model = load_model(written(CHROMHMM), labels=labels, colors=colors)
    assert (model.states, model.labels) == (("E1", "E2"), ("E1", "Active TSS"))
    assert model.colors == ((255, 0, 0), (0, 0, 9))
    assert model.transitions.tolist() == [[0.9, 0.1], [0.25, 0.75]]
    assert (model.emissions.columns, model.emissions.probabilities.tolist()) == (("H3K4 me3",), [[0.2], [1]])
    assert model.emissions.log_likelihood(np.array([2])).tolist() == [[0, 0]]


@pytest.mark.parametrize(
    ("option", "content", "message"),
    [
        ("labels", "3\tx", "line 1 is '3"),
        ("labels", "1\tx\nE1\ty", "line 2: state E1 is repeated"),
        ("labels", "\n", "the file is empty"),
        ("colors", "1\t1,2,3", "state E2 has no colour"),
        ("colors", "1\t1,2,300", "line 1: the value is '1,2,300'"),
    ],
)
def test_a_fault_in_labels_or_colours_names_that_file(option, content, message, written):
    with pytest.raises(ModelError, match=f"extra: {message}"):
        load_model(written(CHROMHMM), **{option: written(content, "extra")})


def test_the_roadmap_model(shared):
    stem = shared / "chromhmm" / "roadmap18"
    model = load_model(f"{stem}_model.txt", labels=f"{stem}_labels.tab", colors=f"{stem}_colors.tab")
    assert (model.k, model.labels[0], model.colors[1]) == (18, "TssA", (255, 69, 0))
    assert model.transitions[0, 1] == 0.08708104158948796
    assert model.emissions.columns[1] == "H3K27me3"
    assert model.emissions.probabilities[0, 1] == 0.02959836832584235
