import numpy as np
import pytest

from clbackend.importers.tflite.schemas import SCHEMAS, fields_of
from tests.conftest import context_for
from tests.support.cases import Cases


@pytest.mark.parametrize("union", ["BuiltinOptions", "BuiltinOptions2"])
def test_both_formats_give_options_the_same_names(union):
    """A reader takes the default for an option that it does not find, so a second spelling goes unnoticed."""
    tflite, circle = SCHEMAS["tflite"], SCHEMAS["circle"]
    tables = set(tflite.names(union).values()) & set(circle.names(union).values()) - {"NONE"}
    assert tables
    for table in tables:
        assert fields_of(tflite.binding(table)).keys() == fields_of(circle.binding(table)).keys(), table


def test_a_circle_batch_matmul_transposes_its_operands():
    cases = Cases("circle")
    operands = [cases.random((3, 3), np.float32) for _ in range(2)]
    cases.add("BATCH_MATMUL", operands, np.float32, adjoint_lhs=True)
    cases.add("BATCH_MATMUL", operands, np.float32, adjoint_rhs=True)
    a, b = cases.arrays
    cases.check(context_for("cpu"), [a.T @ b, a @ b.T])
