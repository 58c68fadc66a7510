"""The commands on real files, against what other programs computed from them."""

import csv
import gzip
import hashlib
import re
from typing import NamedTuple

import numpy as np
import pytest
from command_line import fields, succeed

import streamvit as sv


class Row(NamedTuple):
    model: str
    fasta: str
    log_prob: float
    log_likelihood: float
    lines: int
    sha256: str


ROWS = [
    Row("gc2", "fly_chr2R.fa.gz", -29047453.3354, -28982932.2220, 13593, "6fba97b3da6bbc2f"),
    Row("cpg8", "fly_chr2R.fa.gz", -29571976.8503, -29556226.8319, 4191, "fa5235d5cd29209b"),
    Row("cpg8", "human_chr16_piece.fa", -282333.2401, -282046.1911, 77, "c4706960afe18be2"),
    Row("gene7", "s_pyogenes.fa.gz", -2609827.6828, -2555652.0256, 5494, "342115c79364eb1c"),
    Row("casino", "casino_rolls.fa", -539.4940, -516.9277, 9, "04660eda68e9e30a"),
]
every_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row.model}-{row.fasta}")


def about(expected):
    return pytest.approx(expected, abs=1e-4, rel=1e-9)


def check_decode(result, row):
    assert result.stdout.count("\n") == row.lines
    assert hashlib.sha256(result.stdout_bytes).hexdigest().startswith(row.sha256)
    assert float(re.search(r"log-probability (\S+),", result.stderr)[1]) == about(row.log_prob)


@pytest.fixture(scope="module")
def copy_of(shared, tmp_path_factory):
    """A FASTA file in another format, converted once."""
    folder = tmp_path_factory.mktemp("converted")

    def converted(name, suffix):
        path = folder / (name + suffix) if suffix else shared / "dna" / name
        if not path.exists():
            succeed("convert", shared / "dna" / name, path)
        return path

    return converted


@every_row
@pytest.mark.parametrize("suffix", ["", ".zarr", ".h5"], ids=["fasta", "zarr", "hdf5"])
@pytest.mark.parametrize("method", ["online", "standard", "checkpoint"])
def test_every_route_gives_the_expected_bed(shared, copy_of, row, suffix, method):
    model = shared / "models" / f"{row.model}.json"
    check_decode(succeed("decode", model, copy_of(row.fasta, suffix), "--method", method), row)


@every_row
def test_score_gives_the_expected_log_likelihood(shared, row):
    result = succeed("score", shared / "models" / f"{row.model}.json", shared / "dna" / row.fasta)
    [(_, log_likelihood)] = fields(result.stdout)
    assert float(log_likelihood) == about(row.log_likelihood)


def test_2bit_gives_the_bed_of_its_fasta(shared):
    check_decode(succeed("decode", "cpg8", shared / "dna" / "human_chr16_piece.2bit"), ROWS[2])


def test_labels_give_the_counted_transitions(shared, tmp_path):
    genome, labels = shared / "dna" / "s_pyogenes.fa.gz", shared / "dna" / "s_pyogenes.labels.fa.gz"
    succeed("fit", "categorical", genome, "--labels", labels, "-o", tmp_path / "genes.json")
    model = sv.load_model(tmp_path / "genes.json")
    counts = np.array([[727678, 809, 0], [809, 503728, 639], [0, 639, 618138]])
    assert model.states == ("C", "N", "R")
    np.testing.assert_allclose(model.transitions, counts / counts.sum(axis=1, keepdims=True), rtol=1e-12)


@pytest.mark.parametrize(
    ("model", "marks"), [("roadmap18", "GM12878_6marks_chr11"), ("learned10", "GM12878_chr11")]
)
def test_posterior_gives_chromhmms_segments(shared, tmp_path, model, marks):
    folder, out = shared / "chromhmm", tmp_path / "segments.bed"
    succeed("posterior", folder / f"{model}_model.txt", folder / f"{marks}_binary.txt.gz", "-o", out)
    assert out.read_bytes() == gzip.decompress((folder / f"GM12878_{model}_segments.bed.gz").read_bytes())


def test_chromhmms_labels_colours_and_sizes_reach_the_bed(shared):
    folder = shared / "chromhmm"
    result = succeed(
        *("posterior", folder / "roadmap18_model.txt", folder / "GM12878_6marks_chr11_binary.txt.gz"),
        *(
            "--state-labels",
            folder / "roadmap18_labels.tab",
            "--state-colors",
            folder / "roadmap18_colors.tab",
        ),
        *("--chrom-sizes", folder / "hg18.chrom.sizes", "--bed9"),
    )
    lines = fields(result.stdout)
    assert {line[8] for line in lines if line[3].endswith("TssA")} == {"255,0,0"}
    assert int(lines[-1][2]) <= int(dict(fields((folder / "hg18.chrom.sizes").read_text()))["chr11"])
    assert "log-likelihood -231495.768" in result.stderr


@pytest.mark.parametrize(("command", "table"), [("decode", "viterbi"), ("posterior", "posterior")])
def test_hmmix_segments_are_reproduced(shared, command, table):
    result = succeed(command, "hmmix_trained", shared / "tracks" / "hmmix_counts.wig.gz")
    with open(shared / "tracks" / f"hmmix_{table}.tsv") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert fields(result.stdout) == [[row[key] for key in ("chrom", "start", "end", "state")] for row in rows]


def test_hmmix_likelihood_is_reproduced(shared):
    counts = sv.open(shared / "tracks" / "hmmix_counts.wig.gz")
    joined = np.concatenate([np.asarray(counts[name]) for name in counts])
    assert sv.score(sv.load_model("hmmix_initial"), joined) == about(-17905.0945)


def test_three_commands_plot_copy_number(shared, tmp_path):
    depth = [shared / "tracks" / "tumour_depth.wig", "--exposure", shared / "tracks" / "normal_depth.wig"]
    model, segments, picture = (tmp_path / name for name in ("depth.json", "copies.bed", "copies.png"))
    succeed("fit", "negative_binomial", *depth, "--states", 4, "-o", model)
    succeed("decode", model, *depth, "-o", segments)
    succeed("plot", segments, "-o", picture)
    lines = fields(segments.read_text())
    assert len({line[3] for line in lines}) > 1
    assert len(lines) < 1000  # of some 17,000 bins: segments, not noise
    assert picture.read_bytes().startswith(b"\x89PNG")
