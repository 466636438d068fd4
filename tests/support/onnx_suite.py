"""ONNX's own node tests, each judged by its stored results and its own tolerances."""

import warnings
from functools import cache

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import clbackend as clb
from clbackend.ir.dtypes import kind_of, widened
from clbackend.onnxruntime import InferenceSession
from tests.support.onnx_models import oracle


@cache
def cases():
    """Those on plain tensors, by name."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = collect_testcases(None)
    ports = {it.name: (*it.model.graph.input, *it.model.graph.output) for it in found}
    return {it.name: it for it in found if all(port.type.HasField("tensor_type") for port in ports[it.name])}


def _array(given):
    return onnx.numpy_helper.to_array(given) if isinstance(given, onnx.TensorProto) else np.asarray(given)


def check(case, make_session):
    session = make_session(case.model.SerializeToString())
    for inputs, outputs in case.data_sets:
        feed = {port.name: _array(it) for port, it in zip(case.model.graph.input, inputs, strict=True)}
        for actual, expected in zip(session.run(None, feed), map(_array, outputs), strict=True):
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            if kind_of(expected.dtype) == "f":
                np.testing.assert_allclose(widened(actual), widened(expected), case.rtol, case.atol)
            else:
                np.testing.assert_array_equal(actual, expected)


def passes_in_onnx_runtime(case):
    try:
        check(case, oracle)
    except Exception:
        return False
    return True


def verdict(case, context=None):
    """ "right", "refused" or "wrong", and the reason."""
    try:
        check(case, lambda content: InferenceSession(content, context=context))
    except clb.UnsupportedError as error:
        return "refused", str(error)
    except (AssertionError, clb.Error) as error:
        return "wrong", " ".join(f"{type(error).__name__}: {error}".split())
    return "right", ""
