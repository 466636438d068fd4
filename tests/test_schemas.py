"""Every operator of the two schemas runs, or the manual gives a true reason why not."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from clbackend.importers.reader import read_model
from clbackend.importers.tflite.support import is_supported
from tests.support.builder import ModelBuilder, object_api
from tests.support.manual import quoted, table_rows

REASONS = {name: reason for names, reason, _ in table_rows("refusals.md", 3) for name in quoted(names)}
NO_KERNEL, ONLY_CIRCLE = "LiteRT has no kernel", "Not in LiteRT's schema"


def operators_of(format):
    """For tflite they are the wheel's own, which may be newer than the bindings that files are read with."""
    return {name for name in vars(object_api(format).BuiltinOperator) if name[0] != "_"}


def model_of(name, format="tflite"):
    model = ModelBuilder(format)
    x, y = model.input((1,), np.float32), model.tensor((1,), np.float32)
    model.op(name, [x], [y])
    model.output(y)
    return model.build()


def is_read_as_supported(name, format):
    (operator,) = read_model(model_of(name, format)).subgraphs[0].operators
    assert operator.name == name
    return is_supported(operator)


def has_kernel(name, resolver):
    """Construction only looks kernels up. Preparing one on these made-up operands could abort."""
    try:
        Interpreter(model_content=model_of(name), experimental_op_resolver_type=resolver)
    except ValueError as error:
        if f"Didn't find op for builtin opcode '{name}'" not in str(error):
            raise
        return False
    return True


@pytest.mark.parametrize("format", ["tflite", "circle"])
def test_an_operator_is_either_supported_or_listed(format):
    names = operators_of(format)
    assert {it for it in names if not is_read_as_supported(it, format)} == names & set(REASONS)


def test_the_list_has_only_real_operators_and_acceptable_reasons():
    assert set(REASONS) <= operators_of("tflite") | operators_of("circle")
    assert set(REASONS.values()) == {"Strings", "Flex", NO_KERNEL, ONLY_CIRCLE}
    assert {it for it in REASONS if REASONS[it] == ONLY_CIRCLE} == set(REASONS) - operators_of("tflite")


@pytest.mark.parametrize("resolver", OpResolverType, ids=lambda it: it.name)
def test_litert_lacks_the_kernels_that_the_list_says_it_lacks(resolver):
    listed = {it for it in REASONS if REASONS[it] == NO_KERNEL}
    assert {it for it in (*listed, "ADD") if has_kernel(it, resolver)} == {"ADD"}
