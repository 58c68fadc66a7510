"""Each command and option, against the Python API or a figure worked out by hand."""

import json
import re

import numpy as np
import pytest
from command_line import DATA, attempt, fields, refuse, succeed

import streamvit as sv
from streamvit.cli.app import program
from streamvit.cli.pace import Pace
from streamvit.jobs.progress import Progress

MODEL = DATA / "gc2.json"
SEQUENCES = {"first": "AT" * 100 + "GC" * 100, "empty": "", "second": "GGC" * 50}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.fa").write_text("".join(f">{name}\n{bases}\n" for name, bases in SEQUENCES.items()))


@pytest.fixture
def model():
    return sv.load_model(MODEL)


def write_wig(path, values, start=1):
    path.write_text(f"fixedStep chrom=c start={start} step=10 span=10\n" + "\n".join(map(str, values)))
    return path


def poisson_file(rates, **keywords):
    sv.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], sv.Poisson(rates, **keywords), ["low", "high"]).save(
        "counts.json"
    )
    return "counts.json"


@pytest.mark.parametrize("command", program.commands)
def test_help_has_an_example(command):
    assert f"streamvit {command} " in succeed(command, "--help").stdout.partition("Example")[2]


def test_version():
    assert succeed("--version").stdout == f"streamvit {sv.__version__}\n"


def test_the_last_line_sums_up_and_quiet_hides_it(model):
    last = succeed("decode", MODEL, "in.fa").stderr.splitlines()[-1]
    total = sum(sv.decode(model, bases).log_prob for bases in SEQUENCES.values())
    facts = (
        rf"streamvit: 550 positions in 3 sequences, log-probability {total:.4f}, [\d.]+ s, peak memory \d+ MB"
    )
    assert re.fullmatch(facts, last)
    assert succeed("decode", MODEL, "in.fa", "--quiet").stderr == ""


def test_a_warning_is_one_plain_line():
    [line] = succeed("decode", "cpg8", "in.fa", "--quiet").stderr.splitlines()
    assert line.startswith("streamvit: warning: ")
    assert "C+" in line


def test_sequence_and_bin_size():
    result = succeed("decode", MODEL, "in.fa", "--sequence", "second", "--bin-size", 10, "-o", "-")
    assert fields(result.stdout) == [["second", "0", "1500", "GC"]]


@pytest.mark.parametrize("command", ["decode", "posterior"])
def test_confidence_is_the_mean_posterior(model, command):
    lines = fields(succeed(command, MODEL, "in.fa", "--confidence").stdout)
    assert len(lines) == 3
    for name, start, end, label, confidence in lines:
        rows = sv.posterior(model, SEQUENCES[name]).probabilities[int(start) : int(end)]
        assert float(confidence) == pytest.approx(rows[:, model.states.index(label)].mean(), abs=1e-4)


@pytest.mark.parametrize(
    ("options", "keywords"), [([], {}), (["--filtered"], {"filtered": True}), (["--lag", 7], {"lag": 7})]
)
def test_posterior_arrays(model, options, keywords):
    succeed("posterior", MODEL, "in.fa", "--sequence", "first", "-o", "out.npy", *options)
    expected = sv.posterior(model, SEQUENCES["first"], **keywords).probabilities
    np.testing.assert_allclose(np.load("out.npy"), expected, atol=1e-6)


def test_a_states_posterior_as_a_track(model, tmp_path):
    succeed("posterior", MODEL, "in.fa", "--sequence", "first", "--state", "GC", "-o", "gc.bedgraph")
    lines = fields((tmp_path / "gc.bedgraph").read_text())
    values = np.repeat([float(line[3]) for line in lines], [int(line[2]) - int(line[1]) for line in lines])
    np.testing.assert_allclose(values, sv.posterior(model, SEQUENCES["first"]).probabilities[:, 1], atol=1e-3)


def test_score_prints_a_line_per_sequence(model):
    printed = {name: float(value) for name, value in fields(succeed("score", MODEL, "in.fa").stdout)}
    assert printed == pytest.approx({name: sv.score(model, bases) for name, bases in SEQUENCES.items()})


def test_find_prints_bases_and_passes_over_short_sequences(model):
    result = succeed("find", MODEL, "in.fa", "--min-length", 160, "--bin-size", 3)
    match = sv.find(model, SEQUENCES["first"], min_length=160)
    [(name, start, end, _, score)] = fields(result.stdout)
    assert (name, int(start), int(end), float(score)) == (
        "first",
        3 * match.start,
        3 * match.stop,
        match.score,
    )
    assert "second" in result.stderr


def test_tracks_are_observed_together(tmp_path):
    one, two = write_wig(tmp_path / "1.wig", [1, 1, 1, 1]), write_wig(tmp_path / "2.wig", [1, 1, 20, 20])
    result = succeed("decode", poisson_file([[1, 1], [1, 20]]), one, "--track", two)
    assert fields(result.stdout) == [["c", "0", "20", "low"], ["c", "20", "40", "high"]]


def test_exposure_scales_the_rates(tmp_path):
    counts, exposure = write_wig(tmp_path / "1.wig", [20] * 4), write_wig(tmp_path / "2.wig", [1, 1, 20, 20])
    assert '"exposure": true' in refuse("decode", poisson_file([1, 20]), counts, "--exposure", exposure)
    result = succeed("decode", poisson_file([1, 20], exposure=True), counts, "--exposure", exposure)
    assert fields(result.stdout) == [["c", "0", "20", "high"], ["c", "20", "40", "low"]]


@pytest.mark.parametrize(("gaps", "labels"), [("missing", ["high"]), ("zero", ["high", "low", "high"])])
def test_gaps(tmp_path, gaps, labels):
    (tmp_path / "in.bedgraph").write_text("c\t0\t2\t20\nc\t4\t6\t20\n")
    result = succeed("decode", poisson_file([1, 20]), "in.bedgraph", "--gaps", gaps)
    assert [line[3] for line in fields(result.stdout)] == labels


def test_sites_keep_their_coordinates(tmp_path):
    (tmp_path / "in.wig").write_text("variableStep chrom=c\n11 20\n51 20\n901 1\n")
    result = succeed("decode", poisson_file([1, 20]), "in.wig", "--sites")
    assert fields(result.stdout) == [["c", "10", "51", "high"], ["c", "900", "901", "low"]]
    assert fields(succeed("find", "counts.json", "in.wig", "--sites").stdout)[0][:3] == ["c", "900", "901"]


def test_column(tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n1,20\n1,20\n")
    assert fields(succeed("decode", poisson_file([1, 20]), "in.csv", "--column", "b").stdout)[0][3] == "high"


def test_sample_follows_its_seed(model):
    succeed("sample", MODEL, "-n", "2e3", "-o", "x.npy", "--seed", 5)
    succeed("sample", MODEL, "-n", "2,000", "-o", "z.npy", "--seed", 5, "--hidden")
    observations, states = sv.sample(model, 2000, seed=5)
    np.testing.assert_array_equal(np.load("x.npy"), observations)
    np.testing.assert_array_equal(np.load("z.npy"), states)


def test_fit_reports_each_iteration_and_holds_what_is_fixed(model, tmp_path):
    options = ["--iterations", 3, "--fix", "start", "--fix", "transitions", "--pseudocount", 1]
    result = succeed("fit", MODEL, "in.fa", "-o", "fitted.json", *options)
    expected = sv.fit(model, SEQUENCES.values(), iterations=3, fixed=["start", "transitions"], pseudocount=1)
    reported = re.findall(r"iteration (\d): log-likelihood (\S+)", result.stderr)
    assert reported == [(str(i), f"{value:.4f}") for i, value in enumerate(expected.log_likelihoods, 1)]
    saved = json.loads((tmp_path / "fitted.json").read_text())
    assert saved["transitions"] == model.transitions.tolist()
    np.testing.assert_allclose(saved["emissions"]["probabilities"], expected.model.emissions.probabilities)


def test_fit_from_nothing_stops_at_the_tolerance():
    options = ["--states", 2, "--seed", 1, "--iterations", 500, "--tolerance", 0.1]
    result = succeed("fit", "categorical", "in.fa", "-o", "fitted.json", *options)
    assert 1 < result.stderr.count("iteration ") < 500
    assert sv.load_model("fitted.json").k == 2


def test_status_tells_an_output_from_nothing():
    assert attempt("status", "out.bed").exit_code == 1
    succeed("decode", MODEL, "in.fa", "-o", "out.bed")
    assert "complete" in succeed("status", "out.bed").stdout


def test_plot_draws_a_region(tmp_path):
    succeed("decode", MODEL, "in.fa", "-o", "path.zarr")
    succeed("posterior", MODEL, "in.fa", "-o", "posterior.h5")
    succeed("plot", "path.zarr", "--posterior", "posterior.h5", "--region", "first:1-300", "-o", "out.png")
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_pace_leaves_out_work_from_before_a_resume():
    pace = Pace(Progress("chr1", "decoding", 4_000_000, 10_000_000, 0.4, 4_000_000), now=100.0)
    pace.update(Progress("chr1", "decoding", 7_000_000, 10_000_000, 0.7, 7_000_000), now=102.0)
    assert str(pace).endswith("1.5M positions/s, 0:00:02 left")


def test_pace_times_the_phase_when_the_whole_cannot_be_told():
    pace = Pace(Progress("chr1", "backward", 9000, 10_000, None, 0), now=0.0)
    pace.update(Progress("chr1", "backward", 6000, 10_000, None, 0), now=30.0)
    assert str(pace).endswith("100 positions/s, 0:01:00 left in this pass")
