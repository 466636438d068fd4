"""Where the arena puts tensors, for lifetimes and sizes that no model at hand has."""

from itertools import combinations

import numpy as np
import pytest

from clbackend.compiler.arena import lay_out, peak_bytes
from clbackend.ir.values import CACHE_LINE
from clbackend.kernels.target import Target


def network(seed):
    """Most tensors feed the next step, some a much later one, and a few are far larger than the rest."""
    rng = np.random.default_rng(seed)
    firsts = np.arange(rng.integers(1, 80))
    lasts = firsts + rng.choice([1, 1, 1, 2, 4, 20], firsts.size)
    return np.stack([firsts, lasts], 1), rng.lognormal(11, 1.5, firsts.size).astype(np.int64) + 1


@pytest.mark.parametrize("relays", [False, True])
def test_live_tensors_lie_apart_in_little_more_than_their_sum(relays):
    for seed in range(60):
        spans, sizes = network(seed)
        arena = lay_out(spans, sizes, 1, Target("cpu", relays=relays), is_final=True)
        blocks, starts = arena.places.T
        assert not blocks.any() and not (starts % CACHE_LINE).any() and starts.min() >= 0
        for a, b in combinations(range(len(sizes)), 2):
            if spans[b, 0] <= spans[a, 1]:
                assert starts[a] + sizes[a] <= starts[b] or starts[b] + sizes[b] <= starts[a], seed
        assert (starts + sizes).max() == arena.nbytes <= 1.25 * peak_bytes(spans, sizes), seed


def test_a_relays_tensors_that_take_turns_have_one_middle():
    sizes = np.array([8, 2, 6, 1, 4, 2]) * 1024
    spans = np.arange(len(sizes))[:, None] + [0, 1]
    middles = lay_out(spans, sizes, 1, Target("cpu", relays=True)).places[:, 1] + sizes // 2
    assert len(set(middles[::2])) == len(set(middles[1::2])) == 1
