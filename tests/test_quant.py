import pickle

import numpy as np
import pytest

from clbackend.errors import QuantizationError
from clbackend.ir.quant import Quant, along_axis, fitted, scales_of, zero_points_of
from clbackend.ir.values import FLOAT32, INT8, UINT8


def test_scales_are_rounded_to_float32():
    assert Quant(0.1).scale == float(np.float32(0.1)) != 0.1


def test_equal_parameters_are_one_key():
    assert len({Quant(0.1, 3), Quant(np.float32([0.1]), np.uint8(3)), Quant(0.1, 4)}) == 2


def test_one_zero_point_serves_every_channel():
    quant = Quant([0.5, 2], 3, axis=1)
    assert (scales_of(quant).tolist(), zero_points_of(quant).tolist()) == ([0.5, 2], [3, 3])
    assert along_axis(quant, 0) == Quant([0.5, 2], [3, 3], axis=0)


@pytest.mark.parametrize("quant", [Quant(0.02, -3), Quant([0.1, 2], [1, 2], axis=-1)])
def test_round_trips(quant):
    assert eval(repr(quant)) == quant
    assert pickle.loads(pickle.dumps(quant)) == quant


def test_immutable():
    with pytest.raises(AttributeError):
        Quant(1).scale = 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(((scale,), "positive and finite") for scale in (0, -1, np.nan, np.inf, 1e-50, 1e50)),
        *(((scale,), "must be a number") for scale in ("1", None, [], [[1]], [1, [2]])),
        *(((1, zero_point), "not an integer") for zero_point in (0.5, np.nan, 1e30)),
        (([1, 2],), "need axis="),
        (([1, 2], [0, 0, 0], 0), "3 zero points"),
        (([1, 2], 0, 0.5), "axis 0.5"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(QuantizationError, match=message):
        Quant(*arguments)


def test_fitting_wraps_the_axis_and_allows_the_whole_range():
    assert fitted(Quant([1, 2], [-128, 127], axis=-1), (3, 2), INT8, "op") == Quant(
        [1, 2], [-128, 127], axis=1
    )


@pytest.mark.parametrize(
    ("quant", "dtype", "message"),
    [
        ((1, 0), INT8, "must be a clb.Quant"),
        (Quant(1), FLOAT32, "only integer"),
        (Quant(1, 128), INT8, "zero point 128"),
        (Quant(1, -1), UINT8, "zero point -1"),
        (Quant([1, 2], axis=2), INT8, "axis 2 does not exist"),
        (Quant([1, 2], axis=0), INT8, "length is 3"),
    ],
)
def test_misfits(quant, dtype, message):
    with pytest.raises(QuantizationError, match=f"^op: .*{message}"):
        fitted(quant, (3, 2), dtype, "op")


def test_blocks_compare_by_their_scales():
    scales = np.arange(1, 7, dtype=np.float32).reshape(3, 2)
    quant = Quant(scales, block_size=32)
    assert quant == Quant(scales.copy(), block_size=32) and hash(quant) == hash(Quant(scales, block_size=32))
    assert quant not in (Quant(scales, block_size=16), Quant(scales * 2, block_size=32))
    assert (quant.block_size, quant.zero_point, quant.axis) == (32, 0, 1)


@pytest.mark.parametrize("options", [{"zero_point": 1}, {"axis": 0}, {"block_size": 0}])
def test_blocks_refuse_what_they_cannot_mean(options):
    with pytest.raises(QuantizationError):
        Quant(np.ones((3, 2)), **{"block_size": 32} | options)
