import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamvit.errors import InputError
from streamvit.io.opening import as_source, open_input
from streamvit.io.source import ReadOptions
from streamvit.io.streams import StreamSource


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("ACg", np.array([b"A", b"C", b"g"])),
        (b"AC", np.array([b"A", b"C"])),
        ("né", np.array(["n", "é"])),
        (["rain", "sun"], np.array(["rain", "sun"])),
        (np.array(["rain", "sun"], object), np.array(["rain", "sun"])),
        ([1.5, None], np.array([1.5, np.nan])),
        ([[1], [2]], np.array([1, 2])),
        (np.arange(6, dtype=">i2")[::-2], np.array([5, 3, 1], "i2")),
        (np.ones((2, 3), "f2", order="F"), np.ones((2, 3))),
        (np.ma.masked_equal(np.array([1, 2], "u1"), 2), np.array([1, -1])),
    ],
)
def test_what_callers_pass(given, expected):
    block = as_source(given).read(0, 99)
    np.testing.assert_array_equal(block, expected, strict=True)
    assert block.flags.c_contiguous


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (None, {}, "NoneType"),
        ([[1], [1, 2]], {}, "give `lengths`"),
        (np.zeros((1, 1, 1)), {}, "shape"),
        (np.zeros(2, complex), {}, "dtype"),
        ("ACG", {"lengths": [1, 1]}, "adds up to 2, but there are 3"),
        ("ACG", {"lengths": [4, -1]}, "lengths[1] is -1"),
        ("ACG", {"lengths": [1.5, 1.5]}, "lengths[0] is 1.5"),
        ("ACG", {"lengths": 3}, "not a list"),
        ("ACG", {"positions": [1, 2]}, "2 entries"),
        ("ACG", {"positions": [1, np.nan, 3]}, "positions[1] is nan"),
        ("ACG", {"positions": np.array([5, 4, 3], "u1"), "lengths": [1, 2]}, "positions[2] is 3, after 4"),
    ],
)
def test_mistakes_are_named(x, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        as_source(x, **options)


def test_a_pack_with_sites_travels_in_part():
    source = as_source(np.arange(10_000), lengths=[3, 0, 9997], positions=np.r_[5:8, 0:19994:2])
    message = pickle.dumps(source.portable(2, 5))
    sent = pickle.loads(message)
    assert (sent.read(2, 5).tolist(), sent.positions(2, 5).tolist()) == ([2, 3, 4], [7, 0, 2])
    assert sent.place(4) == "sequence 2, position 1" and len(message) < 2000


def test_an_arrays_fingerprint_follows_its_content():
    x = np.arange(6)
    others = [
        as_source(x[::-1]),
        as_source(x.reshape(3, 2)),
        as_source(x, lengths=[2, 4]),
        as_source(x, positions=x),
    ]
    assert len({source.fingerprint() for source in [as_source(x), as_source(x.copy()), *others]}) == 5


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs /proc")
@pytest.mark.parametrize("route", ["memmap", "file", "stream"])
def test_a_backward_scan_leaves_the_resident_set_flat(tmp_path, route):
    def resident():
        return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10

    mapped = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", "u1", (96 << 20,))
    mapped[5] = 1
    source = {
        "memmap": lambda: as_source(mapped[1:]),
        "file": lambda: open_input(tmp_path / "x.npy")["x"],
        "stream": lambda: StreamSource(
            "x", (np.full(1 << 20, i == 3, "u1") for i in range(96)), ReadOptions()
        ),
    }[route]()
    before = resident()
    assert max(source.read(i, i + 1_000_000).max() for i in range(0, source.measure(), 1_000_000)[::-1]) == 1
    assert resident() - before < 24 << 20


def test_changes_to_a_private_memmap_survive(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(9))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="c")
    mapped[0] = 1
    assert [as_source(mapped).read(0, 1)[0] for _ in range(2)] == [1, 1]


STEPS = st.tuples(st.sampled_from(["read", "send", "release"]), st.integers(0, 30), st.integers(0, 30))


@given(
    st.lists(st.integers(0, 9), min_size=1, max_size=12), st.integers(1, 999), st.lists(STEPS), st.booleans()
)
def test_a_stream_serves_whatever_has_not_been_released(tmp_path_factory, sizes, memory, steps, named):
    data = np.arange(2 * sum(sizes)).reshape(-1, 2)
    blocks = ((block, 3 * block[:, 0]) for block in np.split(data, np.cumsum(sizes)[:-1]))
    scratch = tmp_path_factory.getbasetemp() / "spools" if named else None
    source = StreamSource("x", blocks, ReadOptions(memory, scratch), bins=None)
    floor = 0
    for action, skip, count in steps:
        start, stop = floor + skip, floor + skip + count
        if action == "release":
            source.release(floor := start)
            continue
        reader = source if action == "read" else pickle.loads(pickle.dumps(source.portable(start, stop)))
        assert reader.read(start, stop).tolist() == data[start:stop].tolist()
        assert reader.positions(start, stop).tolist() == (3 * data[start:stop, 0]).tolist()
    assert source.measure() == len(data)


def test_a_resumed_stream_skips_without_spooling(tmp_path):
    source = StreamSource("x", (np.full(100, i) for i in range(50)), ReadOptions(4000, tmp_path))
    source.release(4850)
    assert source.read(4899, 4901).tolist() == [48, 49] and not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="has been passed"):
        source.read(0, 1)


def test_a_failed_stream_stays_failed():
    def blocks():
        yield np.arange(3)
        raise InputError("cut")

    source = StreamSource("x", blocks(), ReadOptions())
    for _ in range(2):
        with pytest.raises(InputError, match="cut"):
            source.measure()
