"""The GPUs' own sine and cosine, at every exponent and next to their zeros."""

import numpy as np

from clbackend.ir.values import FLOAT32, TensorType, Value
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import primitive
from tests.conftest import context_for
from tests.support.tasks import run_tasks


def test_they_are_within_three_units_of_the_last_place():
    anywhere = np.random.default_rng(0).integers(0, 2**32, 200_000, np.uint32).view(FLOAT32)
    quarters = (np.arange(100_000) * np.pi / 2).astype(FLOAT32)
    # The last is the float nearest to a multiple of a quarter turn.
    edges = np.float32([0, -0.0, np.inf, -np.inf, np.nan, 2**16, 2**16 - 2**-8, 16367173 * 2.0**72])
    angles = np.concatenate([edges, quarters, anywhere[np.abs(anywhere) > 2**-126]])
    x = Value(TensorType(angles.shape, FLOAT32))
    tasks = [Map(Value(x.type), primitive(f"angles.{name}", FLOAT32, x)) for name in ("sine", "cosine")]
    sines, cosines = run_tasks(context_for("mali"), tasks, {x: angles})
    assert list(np.signbit(sines[:2])) == [False, True]
    with np.errstate(invalid="ignore"):
        for ours, function in ((sines, np.sin), (cosines, np.cos)):
            exact = function(angles.astype(float))
            np.testing.assert_array_equal(np.isnan(ours), np.isnan(exact))
            assert np.nanmax(np.abs(ours - exact) / np.spacing(np.abs(exact).astype(FLOAT32))) <= 3
