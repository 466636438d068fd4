"""A seeded share of what scripts/onnx_node_tests.py runs."""

from collections import Counter

import numpy as np

from tests.conftest import context_for
from tests.support import onnx_suite


def test_a_share_of_the_standards_own_tests():
    cases, counts = onnx_suite.cases(), Counter()
    for name in np.random.default_rng(0).permutation(sorted(cases)):
        if counts.total() < 50 and onnx_suite.passes_in_onnx_runtime(cases[name]):
            verdict, reason = onnx_suite.verdict(cases[name], context_for("cpu"))
            assert verdict != "wrong", f"{name}: {reason}"
            counts[verdict] += 1
    assert counts["right"] >= 40
