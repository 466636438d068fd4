"""PoCL divides exactly, so these tests spoil its estimates as far as OpenCL allows other devices to."""

from dataclasses import dataclass

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.eager import call
from clbackend.ir.values import FLOAT32
from clbackend.kernels.expression import primitive
from clbackend.ops.elementwise.base import Arithmetic
from tests.conftest import context_for
from tests.support.quantized import EDGE_FLOATS

ULPS = np.arange(-3, 4, dtype=np.int32)[:, np.newaxis]


@dataclass(frozen=True)
class Settle(Arithmetic):
    name = "settle"
    function: str = ""

    def plain(self, *inputs):
        return primitive(self.function, FLOAT32, *inputs)


def assert_settles(function, exact, *operands):
    spoiled = (exact.view(np.int32) + ULPS).view(np.float32)
    inputs = [clb.tensor(it, context=context_for("mali")) for it in (spoiled, *operands)]
    actual = call(Settle(function=function), inputs, None).numpy()
    np.testing.assert_array_equal(actual, np.broadcast_to(exact, actual.shape))


def normal_floats(rng, count):
    return rng.integers(0x00800000, 0x7F800000, count, np.int32).view(np.float32)


def test_quotients_from_spoiled_estimates():
    rng = np.random.default_rng(0)
    a, b = (normal_floats(rng, 2**16) * rng.choice(np.float32([-1, 1]), 2**16) for _ in range(2))
    # The hardest quotients lie 2^-48 from a midpoint: a 2^25 - 1 or + 1 is an odd multiple of b.
    divisors = rng.integers(2**22, 2**23, 4096) * 2 + 1
    dividends = [sign * pow(2**25, -1, it) % it for it in divisors.tolist() for sign in (1, -1)]
    a, b = np.append(a, np.float32(dividends)), np.append(b, np.float32(divisors.repeat(2)))
    with np.errstate(over="ignore", under="ignore"):
        exact = a / b
    kept = (np.abs(exact) > 1e-37) & (np.abs(exact) < 1e38)
    assert_settles("floats.settle_quotient", exact[kept], a[kept], b[kept])


def test_roots_from_spoiled_estimates():
    beside_powers = (np.float32([[1], [2], [4]]).view(np.int32) + np.arange(-64, 64, dtype=np.int32)).view(
        np.float32
    )
    x = np.append(normal_floats(np.random.default_rng(0), 2**16), beside_powers)
    assert_settles("floats.settle_root", np.sqrt(x), x)


@pytest.mark.parametrize("target", ["cpu", "gpu", "generic"])
def test_special_values(target):
    x = clb.tensor(EDGE_FLOATS, context=context_for(target))
    with np.errstate(all="ignore"):
        quotients, roots = EDGE_FLOATS[:, np.newaxis] / EDGE_FLOATS, np.sqrt(EDGE_FLOATS)
    np.testing.assert_array_equal(
        clb.div(EDGE_FLOATS[:, np.newaxis], x).numpy(), np.nan_to_num(quotients, nan=np.nan)
    )
    np.testing.assert_array_equal(clb.sqrt(x).numpy(), roots)
