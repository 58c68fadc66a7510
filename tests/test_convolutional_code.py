import runpy
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("matplotlib")
script = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "convolutional_code.py"))


def test_a_lone_one_sends_the_generators_and_the_free_distance_of_ten():
    response = script["OUTPUTS"][64 >> np.arange(7)]
    assert ["".join(map(str, bits)) for bits in response.T] == ["1111001", "1011011"]
    assert response.sum() == 10


def test_soft_decisions_beat_hard_ones_which_beat_no_code():
    rates = script["error_rates"](4, 40_000)
    assert rates["uncoded"] == pytest.approx(0.0125, rel=0.15)
    assert 10 * rates["soft"] < rates["hard"] < 0.7 * rates["uncoded"]
