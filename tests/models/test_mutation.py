"""A quick run of what scripts/fuzz_models.py does at length."""

from collections import Counter

from tests.conftest import context_for
from tests.support.mutation import exercise


def test_a_damaged_model_gives_a_result_or_our_own_error():
    outcomes = Counter(exercise(seed, context_for("generic")) for seed in range(400))
    assert outcomes["refused"] > 100 and outcomes["ran"] > 40, outcomes
