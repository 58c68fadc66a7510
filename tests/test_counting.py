import gzip
import itertools

import numpy as np
import pytest

from streamvit.errors import InputError
from streamvit.io import labels as label_files
from streamvit.io.opening import open_input
from streamvit.io.source import ReadOptions
from streamvit.model import HMM, Power, load_model
from streamvit.model.emissions import Categorical, Gaussian
from streamvit.model.sampling import sample_blocks
from streamvit.smoothing import counting

FASTA = ">one\nAACGT\n>empty\n>two\nGGNA\n"
BED = "one\t0\t2\tx\none\t2\t5\ty\ntwo\t0\t3\ty\ntwo\t3\t4\tx\n"


@pytest.fixture
def count(tmp_path):
    def run(model, data, labels, name="data.fa", read=None, **options):
        (tmp_path / name).write_text(data)
        (tmp_path / "labels").write_bytes(labels if isinstance(labels, bytes) else labels.encode())
        inputs = [open_input(tmp_path / name, read or ReadOptions())]
        return counting.count_labelled(model, inputs, tmp_path / "labels", **options)

    return run


def normalised(counts):
    return np.divide(counts, np.sum(counts, axis=-1, keepdims=True))


def as_bed(name, labels):
    start = 0
    for label, run in itertools.groupby(labels):
        end = start + len(list(run))
        yield f"{name}\t{start}\t{end}\t{label}\n"
        start = end


def test_the_streptococcus_counts(shared):
    inputs = [open_input(shared / "dna" / "s_pyogenes.fa.gz")]
    model = counting.count_labelled("categorical", inputs, shared / "dna" / "s_pyogenes.labels.fa.gz")
    assert model.states == ("C", "N", "R")
    expected = normalised([[727678, 809, 0], [809, 503728, 639], [0, 639, 618138]])
    np.testing.assert_allclose(model.transitions, expected, rtol=1e-14)


@pytest.mark.parametrize(
    "labels",
    [
        BED,
        gzip.compress(BED.encode()),
        "\ufefftrack name=truth\n# made up\n\n" + BED.replace("\n", "\t0\t+\r\n").rstrip(),
        "chrom start end label\n" + BED.replace("\t", " "),
        BED.replace("\t", ",") + "other,0,9,z\n",
        ">two\nyyyx\n>other\nzz\n>one\nxx\nyyy",
    ],
)
def test_every_form_of_labels_gives_the_same_counts(labels, count):
    model = count("categorical", FASTA, labels)
    assert (model.states, model.emissions.alphabet) == (("x", "y"), "ACGT")
    assert model.start.tolist() == [0.5, 0.5]
    np.testing.assert_allclose(model.transitions, normalised([[1, 1], [1, 4]]))
    np.testing.assert_allclose(model.emissions.probabilities, normalised([[3, 0, 0, 0], [0, 1, 3, 1]]))


@pytest.mark.parametrize("cells", [3, 20, 1 << 20])
def test_counts_agree_with_a_loop_whatever_the_blocks(cells, count, monkeypatch):
    monkeypatch.setattr(counting, "_CELLS", cells)
    random = np.random.default_rng(cells)
    states = ["E1", "E2", "E10"]
    first, moves, emitted = np.ones(3), np.ones((3, 3)), np.ones((3, 4))
    fasta = bed = ""
    for name in "abc":
        symbols, path = random.integers(4, size=60), random.integers(-1, 3, size=30).repeat(2)
        fasta += f">{name}\n" + "".join("ACGT"[symbol] for symbol in symbols) + "\n"
        bed += "".join(as_bed(name, ([*states, "."][state] for state in path)))
        for t in np.flatnonzero(path >= 0):
            emitted[path[t], symbols[t]] += 1
            if t == 0:
                first[path[t]] += 1
            elif path[t - 1] >= 0:
                moves[path[t - 1], path[t]] += 1
    model = count("categorical", fasta, bed, pseudocount=1)
    assert list(model.states) == states
    np.testing.assert_allclose(model.start, normalised(first))
    np.testing.assert_allclose(model.transitions, normalised(moves))
    np.testing.assert_allclose(model.emissions.probabilities, normalised(emitted))


def test_a_model_keeps_its_zeros_and_its_unvisited_states(count):
    moves = [[0.5, 0.5, 0], [0, 0.5, 0.5], [0.2, 0.3, 0.5]]
    model = HMM([0.4, 0.4, 0.2], moves, Categorical(np.full((3, 4), 0.25), "ACGT"), labels=["X", "y", "z"])
    with pytest.warns(UserWarning, match="two, position 3: the labels move from '1' to '0'"):
        fitted = count(model, FASTA, BED, pseudocount=1, fixed=frozenset({"start"}))
    assert fitted.start.tolist() == [0.4, 0.4, 0.2]
    np.testing.assert_allclose(fitted.transitions, normalised([[2, 2, 0], [0, 5, 1], moves[2]]))
    assert fitted.emissions.probabilities[2].tolist() == [0.25] * 4


def test_bins_take_the_label_at_their_start_and_far_means_keep_their_variance(count):
    values = np.array([1e9 + 1, 1e9 - 1, 1e9, -3, 3])
    wig = "fixedStep chrom=chr1 start=101 step=10 span=10\n" + "\n".join(map(str, values))
    model = count("gaussian", wig, "1\t50\t125\thigh\n1\t125\t900\tlow\n", "data.wig")
    np.testing.assert_allclose(model.emissions.means.ravel(), [1e9, 0], atol=1e-6)
    np.testing.assert_allclose(model.emissions.variances.ravel(), [2 / 3, 9], rtol=1e-6)


def test_one_steps_transitions_are_recovered_from_labelled_sites(count, monkeypatch):
    monkeypatch.setattr(label_files, "_INTERVALS_AT_ONCE", 2)
    monkeypatch.setattr(counting, "_CELLS", 256)
    moves, emissions = [[0.98, 0.02], [0.05, 0.95]], Gaussian([0, 1], [1, 1])
    values, path = next(sample_blocks(HMM([1, 0], moves, emissions), 60_000, 0))
    sites = np.flatnonzero(np.random.default_rng(0).random(len(path)) < 0.1)
    track = "".join(f"chr1\t{site}\t{site + 1}\t{values[site]}\n" for site in sites)
    model = HMM([0.5, 0.5], Power([[0.8, 0.2], [0.2, 0.8]]), emissions)
    fitted = count(model, track, "".join(as_bed("chr1", path)), "data.bedgraph", ReadOptions(sites=True))
    np.testing.assert_allclose(fitted.transitions.matrix, moves, rtol=0.15)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("", "holds no labels"),
        (">one\nxxyyy\n", "no labels for the sequence 'two'"),
        (">other\nxxyyy\n", "no labels for the sequence 'one'"),
        (">one\nxxyy\n>two\nyyyx\n", "4 labels for the 5 positions"),
        (">one\nxxyyyy\n>two\nyyyx\n", "6 labels for the 5 positions"),
        (BED.replace("2\t5", "3\t5"), "one: no interval covers the coordinate 2"),
        (BED.replace("2\t5", "2\t4"), "one: no interval covers the coordinate 4"),
        (BED.replace("2\t5", "2\t6"), "run to 6, but one .* ends at 5"),
        (BED.replace("2\t5", "1\t5"), "line 2: .*overlap"),
        (BED + "one\t5\t6\tx\n", "line 5: 'one' comes back"),
        (BED.replace("3\t4\tx", "3\t4"), "line 4: .*has no label"),
        (BED.replace("3\t4", "3\tfour"), "line 4: 'four'"),
        (BED.encode().replace(b"y", b"\xe9"), "line 2: .*cannot be a label"),
    ],
)
def test_labels_that_do_not_fit_are_refused(labels, message, count):
    with pytest.raises(InputError, match=message):
        count("categorical", FASTA, labels)


@pytest.mark.parametrize(("label", "message"), [("C", "stands for several states"), ("x", "is no state")])
def test_a_label_must_stand_for_one_state(label, message, count):
    with pytest.raises(InputError, match=f"position 2: the label '{label}' in .* {message}"):
        count(load_model("gene7"), ">a\nACG\n", f">a\nNN{label}\n")


def test_an_unknown_symbol_is_placed(count):
    with pytest.raises(InputError, match="a, position 1: 'X'"):
        count(load_model("gc2"), ">a\nAXG\n", "a\t0\t3\tAT\n")
