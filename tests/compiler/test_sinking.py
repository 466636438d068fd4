"""An operator gives the same results below a transpose, whether or not it commutes with it."""

import numpy as np

from clbackend import Quant
from tests.conftest import context_for
from tests.support.cases import Cases


def test_operators_that_read_a_transposed_tensor():
    cases, quant, by_row = Cases(), Quant(0.05, 3), Quant([0.1, 0.2, 0.3], axis=1)

    def transposed(dtype, quant=None):
        y = cases.tensor((), dtype, quant)
        cases.op("TRANSPOSE", [cases.random((3, 3, 3), dtype, quant), cases.constant([2, 0, 1])], [y])
        return y

    floats, flags = np.float32, cases.given(np.array([True, False, True]))
    for name in ("SELECT", "SELECT_V2"):
        cases.add(name, [flags, transposed(floats), transposed(floats)], floats)
    cases.add("PRELU", [transposed(floats), cases.constant(floats([[1], [2], [3]]))], floats)
    rows = cases.tensor((3, 3, 3), np.int8, by_row)
    cases.op("QUANTIZE", [transposed(floats)], [rows])
    cases.output(rows)
    cases.add("DEQUANTIZE", [transposed(np.int8, quant)], floats)
    cases.add("SUB", [cases.random((3,), np.int8, quant), transposed(np.int8, quant)], np.int8, quant)
    cases.add("PAD", [transposed(np.int8, quant), cases.constant([[0, 1], [2, 0], [0, 0]])], np.int8, quant)
    cases.add(
        "SPLIT", [cases.constant(-2), transposed(np.int8, quant)], np.int8, quant, count=3, num_splits=3
    )
    cases.check(context_for("generic"))
