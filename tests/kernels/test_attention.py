"""The attention kernels against NumPy, at the edges of their tiles and chunks."""

from dataclasses import replace

import numpy as np
import pytest

from clbackend.api.context import engine_of
from clbackend.compiler.schedule import Job, Schedule
from clbackend.ir.values import FLOAT32, TensorType, Value
from clbackend.kernels.attention import Attention
from clbackend.kernels.copy import View
from clbackend.kernels.expression import Result, primitive
from clbackend.kernels.variants import Choice, Selector, tuning_key
from tests.conftest import context_for
from tests.support.planning import run_schedule
from tests.support.reference import assert_matches


def attention(rows, keys, depth, width, heads=1, transposed=False):
    """Two groups of heads. Gives the task, its inputs and its result. The last row sees no key."""
    rng = np.random.default_rng(rows)
    shapes = (2, heads, rows, depth), (2, 1, keys, depth), (2, 1, keys, width), (rows, keys)
    queries, known, values, mask = arrays = [rng.standard_normal(it, np.float32) for it in shapes]
    mask[:, : keys // 2 : 2] = mask[0, : keys - 2] = mask[1:][-1:] = -np.inf
    scores = 0.7 * (0.5 * queries.astype(float) @ known.swapaxes(2, 3) + mask)
    with np.errstate(invalid="ignore"):
        shares = np.exp(scores - scores.max(3, keepdims=True))
    expected = np.nan_to_num(shares / shares.sum(3, keepdims=True)) @ values
    stored = [it.swapaxes(2, 3).copy() if transposed and it is not mask else it for it in arrays]
    inputs = {Value(TensorType(it.shape, FLOAT32)): it for it in stored}
    *operands, added = inputs
    views = (View.of(it).swapped if transposed else View.of(it) for it in operands)
    sides = [view.broadcast_to((2, heads, *view.shape[2:])) for view in views]
    task = Attention(
        **dict(zip(("queries", "keys", "values"), sides, strict=True)),
        result=View.of(Value(TensorType(expected.shape, FLOAT32))),
        scores=primitive("basic.add", FLOAT32, Result(FLOAT32), added),
        scores_shape=scores.shape,
        beta=0.7,
        scale=0.5,
        zeroes_undefined=True,
    )
    return task, inputs, expected.astype(FLOAT32)


CASES = [
    ("tiles", {"rows": 4, "team": 8, "teams": 8}, (19, 70, 32, 40, 2)),
    ("tiles", {"rows": 1, "team": 16, "teams": 4}, (5, 65, 7, 9, 1, True)),
    ("few_queries", {"rows": 3, "members": 64}, (2, 150, 24, 72, 3)),
    ("few_queries", {"rows": 1, "members": 128, "parted": 1}, (3, 300, 16, 8)),
    ("few_queries", {"rows": 2, "members": 64}, (1, 141, 16, 24, 2)),
    ("by_depth", {}, (3, 300, 16, 72, 3)),
    ("apart", {}, (3, 9, 4, 5, 2)),
]


def _target_of(variant):
    return "cpu" if variant == "by_depth" else "gpu"


@pytest.mark.parametrize(
    ("variant", "settings", "sizes", "units"), [*((*case, 8) for case in CASES), (*CASES[2], 64)]
)
def test_each_variant(variant, settings, sizes, units):
    engine, (task, inputs, expected) = engine_of(context_for(_target_of(variant))), attention(*sizes)
    choice = Choice.of("attention", variant, settings)
    selector = Selector(replace(engine.target, compute_units=units), {tuning_key(task): choice})
    assert selector.choose(task) == choice
    schedule = Schedule([Job(task)], list(inputs), task.writes)
    (actual,) = run_schedule(engine, schedule, selector, list(inputs.values()))
    assert_matches(actual, expected)
