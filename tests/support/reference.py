"""LiteRT as the oracle, and the comparison that results must pass."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from clbackend.tolerance import GENERAL, mismatch
from clbackend.verification.inputs import random_array as random_array
from clbackend.verification.reference import get_tensor, resolver_for, set_tensor, tensor_dtypes


def reference_interpreter(content, preserve=False):
    """An allocated interpreter on the reference kernels; `preserve` keeps inner tensors readable."""
    interpreter = Interpreter(
        model_content=content,
        experimental_op_resolver_type=OpResolverType[resolver_for(content)],
        experimental_preserve_all_tensors=preserve,
    )
    interpreter.allocate_tensors()
    return interpreter


def invoke(interpreter, inputs, dtypes=None):
    """One inference, resizing first where an input has a new shape. State carries over between calls.

    Results of the narrow types have them only if `dtypes` lists the type of every tensor.
    """
    details = interpreter.get_input_details()
    for detail, array in zip(details, inputs, strict=True):
        if tuple(detail["shape"]) != np.shape(array):
            interpreter.resize_tensor_input(detail["index"], np.array(np.shape(array), np.int32))
    interpreter.allocate_tensors()
    for detail, array in zip(details, inputs, strict=True):
        set_tensor(interpreter, detail["index"], np.asarray(array))
    interpreter.invoke()
    outputs = [detail["index"] for detail in interpreter.get_output_details()]
    return [get_tensor(interpreter, index, dtypes and dtypes[index]) for index in outputs]


def run_reference(content, inputs):
    return invoke(reference_interpreter(content), inputs, tensor_dtypes(content))


def run_xnnpack(content, inputs):
    """LiteRT's default path, whose own error tells how close a float result can be expected to come."""
    return invoke(Interpreter(model_content=content), inputs)


def assert_matches(actual, expected, label="", tolerance=GENERAL):
    """Integers and booleans exactly, and floats within `tolerance`."""
    __tracebackhide__ = True
    problem = mismatch(np.asarray(actual), np.asarray(expected), tolerance)
    assert problem is None, f"{label}: {problem}"
