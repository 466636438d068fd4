import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.reference import assert_matches
from tests.support.weighted import WeightedCases

NAME = "BATCH_MATMUL"


def _add(cases, a_shape, b_shape, a_type, b_type, constant=False, axis=None, **options):
    a = cases.random(a_shape, a_type, cases.quant(a_type, 1))
    if a_type == b_type and not constant:
        b = cases.random(b_shape, b_type, cases.quant(b_type, 1))
    else:
        b, _ = cases.weights(b_shape, b_type, axis=axis, constant=constant)
    cases.add(NAME, [a, b], a_type, cases.quant(a_type, 2), **options)


@pytest.mark.parametrize(
    "types",
    [("float32",) * 2, ("int8",) * 2, ("int16",) * 2, ("int16", "int8"), ("float32", "int8")],
    ids="-".join,
)
def test_matches_the_reference(types):
    cases, types = WeightedCases(), [np.dtype(it) for it in types]
    _add(cases, (2, 3, 5), (5, 7), *types, constant=True)
    _add(cases, (2, 3, 5), (2, 5, 4), *types, asymmetric_quantize_inputs=True)
    _add(cases, (2, 1, 5, 3), (3, 4, 5), *types, adj_x=True, adj_y=True)
    _add(cases, (1, 3, 1, 5), (2, 1, 5, 4), *types, constant=True)
    _add(cases, (3, 1, 5), (3, 5, 1), *types)
    cases.check(context_for("generic"))


def test_groups_on_every_target(context):
    cases = WeightedCases()
    for dtype in ("float32", "int8", "int16"):
        _add(cases, (3, 9, 10), (3, 10, 18), np.dtype(dtype), np.dtype(dtype))
    cases.check(context)


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_a_batch_of_constant_matrices_is_packed_at_load(target):
    cases, floats, bytes_ = WeightedCases(), np.dtype("float32"), np.dtype("int8")
    _add(cases, (3, 2, 5), (3, 19, 5), floats, floats, constant=True, adj_y=True)
    _add(cases, (3, 1, 6), (3, 6, 19), floats, bytes_, constant=True)
    _add(cases, (3, 2, 5), (3, 5, 19), bytes_, bytes_, constant=True)
    cases.check(context_for(target))
    plan = clb.load(cases.build(), context=context_for(target)).plan()
    # On a CPU: three products, the quantization of a row, and the widening of int8 inputs.
    assert target != "cpu" or len(plan) == 5


def test_hybrid_scale_for_each_column():
    cases = WeightedCases()
    _add(cases, (2, 3, 5), (5, 7), np.float32, np.int8, constant=True, axis=1)
    cases.check(context_for("generic"))


def test_scales_are_multiplied_in_double():
    """The scales and factors of the multiply whose result tells a float32 product from a double one."""
    cases = WeightedCases()
    for scales, factors in (((0.0471, 0.0456, 0.22), (85, -97)), ((0.0068, 0.0396, 0.087), (49, -89))):
        operands = [
            cases.given(np.int8([[it]]), clb.Quant(scale))
            for it, scale in zip(factors, scales[:2], strict=True)
        ]
        cases.add(NAME, operands, np.int8, clb.Quant(scales[2]))
    cases.check(context_for("generic"))


def test_eager_call():
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 1, 3, 5), "f"), rng.standard_normal((3, 4, 5), "f")
    assert_matches(clb.batch_matmul(a, b, adj_y=True).numpy(), a @ b.swapaxes(1, 2))
    assert_matches(clb.batch_matmul(a[..., :0], b[..., :0], adj_y=True).numpy(), np.zeros((2, 3, 3, 4), "f"))


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [((3,), (3, 2), "rank"), ((2, 3), (2, 3), "rows of 3"), ((2, 1, 3), (3, 3, 1), "do not broadcast")],
)
def test_refusals(a, b, message):
    with pytest.raises(clb.ShapeError, match=message):
        clb.batch_matmul(np.ones(a, "f"), np.ones(b, "f"))
