import gc
import weakref

import numpy as np
import pytest

import clbackend as clb

X = np.arange(6, dtype=np.int32).reshape(2, 3)


def test_a_closed_context_says_so():
    with clb.Context(target="generic") as context:
        x = clb.transpose(clb.tensor(X, context=context))
    context.close()
    for use in (
        x.numpy,
        x.to_pyopencl,
        context.finish,
        lambda: clb.transpose(x),
        lambda: clb.tensor(X, context=context),
    ):
        with pytest.raises(clb.DeviceError, match="closed"):
            use()


def test_the_default_context_is_made_again_after_closing():
    first = clb.default_context()
    assert clb.default_context() is first
    first.close()
    assert clb.default_context() is not first
    np.testing.assert_array_equal(clb.tensor(X).numpy(), X)


def test_a_context_lives_as_long_as_its_tensors():
    x = clb.transpose(clb.tensor(X, context=clb.Context(target="generic")))
    engine = weakref.ref(x.context._engine)
    gc.collect()
    np.testing.assert_array_equal(x.numpy(), X.T)
    del x
    gc.collect()
    assert engine() is None


def test_the_target_can_be_overridden(monkeypatch):
    monkeypatch.setenv("CLBACKEND_TARGET", "mali")
    assert clb.Context().target == "mali"
    assert clb.Context(target="gpu").target == "gpu"
    with pytest.raises(clb.DeviceError, match="target 'npu' must be one of"):
        clb.Context(target="npu")
