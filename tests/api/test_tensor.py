import pickle

import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.elements import assert_same_bits

SMALL = np.arange(24, dtype=np.int32).reshape(4, 6)
LARGE = np.arange(600 * 500, dtype=np.int32).reshape(600, 500)  # Uploaded by mapping, not by copying.
FORMS = {
    "dense": lambda x: x,
    "strided": lambda x: x[:, ::2],
    "reversed": lambda x: x[::-1, ::-1],
    "column-major": np.asfortranarray,
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "unaligned": lambda x: np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "broadcast": lambda x: np.broadcast_to(x[1], x.shape),
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "0-d": lambda x: x[1, 2, ...],
    "scalar": lambda x: x[1, 2],
    "empty": lambda x: x[:0],
    "dates": lambda x: x.astype("datetime64[s]"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("source", [SMALL, LARGE], ids=["small", "large"])
def test_any_array_is_accepted(source, form):
    context, array = context_for("generic"), FORMS[form](source)
    expected = np.asarray(array, array.dtype.newbyteorder("="))
    context.finish()
    x = clb.tensor(array, context=context)
    assert (x.shape, x.dtype) == (expected.shape, expected.dtype)
    assert_same_bits(x, expected)
    assert_same_bits(clb.transpose(x), expected.T)


@pytest.mark.parametrize("source", [SMALL, LARGE], ids=["small", "large"])
def test_transfers_copy(source):
    array = source.copy()
    x = clb.tensor(array)
    array[...] = -1
    x.numpy()[...] = -2
    np.testing.assert_array_equal(np.asarray(x), source)


def test_numpy_protocol():
    x = clb.tensor(SMALL)
    assert np.asarray(x, np.float32).dtype == np.float32
    with pytest.raises(ValueError, match="without a copy"):
        x.__array__(copy=False)
    with pytest.raises(TypeError, match="numpy"):
        pickle.dumps(x)


def test_a_tensor_of_a_tensor_shares_memory_within_a_context():
    x = clb.tensor(SMALL, context=context_for("generic"))
    relabelled, moved = clb.tensor(x, clb.Quant(0.5)), clb.tensor(x, context=context_for("cpu"))
    clb.transpose(-SMALL.T, out=x)
    assert repr(relabelled) == "Tensor(shape=(4, 6), dtype=int32, quant=Quant(scale=0.5, zero_point=0))"
    assert_same_bits(relabelled, -SMALL)
    assert_same_bits(moved, SMALL)


@pytest.mark.parametrize(
    ("array", "options", "error", "message"),
    [
        ([[1], [2, 3]], {}, clb.ShapeError, "rectangular"),
        (None, {}, clb.UnsupportedError, "object"),
        (np.zeros((1,) * 9), {}, clb.ShapeError, "rank 9"),
        (np.broadcast_to(np.int8(0), (2**31,)), {}, clb.ShapeError, "32-bit"),
        (SMALL, {"layout": "NCHW"}, clb.ShapeError, "spatial"),
        (SMALL[None, None], {"layout": "nchw"}, clb.ShapeError, "'nchw'"),
        (SMALL, {"quant": 0.5}, clb.QuantizationError, "clb.Quant"),
        (np.int8([1]), {"quant": clb.Quant(1, 128)}, clb.QuantizationError, "zero point 128"),
        (np.float32([1]), {"quant": clb.Quant(1)}, clb.QuantizationError, "float32"),
        (SMALL, {"quant": clb.Quant([1, 2], axis=0)}, clb.QuantizationError, "2 scales"),
        (SMALL, {"context": "gpu"}, clb.DeviceError, "clb.Context"),
    ],
)
def test_refusals(array, options, error, message):
    with pytest.raises(error, match=message):
        clb.tensor(array, **options)
