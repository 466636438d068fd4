"""Packed and blockwise-quantized tensors in a file."""

import numpy as np
import pytest

import clbackend as clb
from clbackend.importers.reader import read_model
from clbackend.ir.values import BFLOAT16, INT2, INT4, UINT4
from tests.support.builder import ModelBuilder
from tests.support.elements import NARROW_TYPES
from tests.support.reference import assert_matches, random_array

SCALES = np.float16([[1, 2], [3, 4], [5, 6]])


def tensors_of(model):
    return read_model(model.build()).subgraphs[0].tensors


@pytest.mark.parametrize(
    ("format", "dtypes"), [("tflite", NARROW_TYPES), ("circle", (BFLOAT16, INT4, UINT4))]
)
def test_constants_of_any_count(format, dtypes):
    model, rng = ModelBuilder(format), np.random.default_rng(0)
    arrays = [random_array(rng, shape, it) for it in dtypes for shape in ((), (0,), (2,), (3, 3), (2, 4))]
    for array in arrays:
        model.constant(array)
    for tensor, array in zip(tensors_of(model), arrays, strict=True):
        assert_matches(tensor.data, array)
        assert not tensor.data.flags.writeable


@pytest.mark.parametrize("length", [4, 7])
def test_packed_bytes_must_match_the_shape(length):
    model = ModelBuilder()
    model.table.tensors[model.constant(np.zeros(5, INT4))].shape = [length]
    with pytest.raises(clb.ModelError, match=rf"holds 3 bytes, but int4\[{length}\] takes"):
        tensors_of(model)


def test_one_buffer_read_in_several_ways():
    model = ModelBuilder()
    model.constant(np.uint8([0x9E]))
    for length, dtype in ((1, INT4), (2, INT4), (2, UINT4), (3, INT2)):
        model.table.tensors[model.tensor((length,), dtype)].buffer = 1
    assert [it.data.tolist() for it in tensors_of(model)[1:]] == [[-2], [-2, -7], [14, 9], [-2, -1, 1]]


@pytest.mark.parametrize(("count", "is_read"), [(1, True), (20, False)])
def test_unpacking_is_charged(count, is_read):
    model = ModelBuilder()
    for _ in range(count):
        buffer = model.model.buffers[model.table.tensors[model.constant(np.zeros(4, INT2))].buffer]
        buffer.data, buffer.offset, buffer.size, model.table.tensors[-1].shape = None, 8, 2**21, [2**23]
    content = model.build() + bytes(2**21)
    if is_read:
        assert read_model(content).subgraphs[0].tensors[0].data.size == 2**23
    else:
        with pytest.raises(clb.ModelError, match="overlapping"):
            read_model(content)


def blockwise_model(format="tflite", scales=SCALES):
    model = ModelBuilder(format)
    model.blockwise(np.zeros((3, 8), INT4), scales)
    return model, model.table.tensors[0].quantization.details


@pytest.mark.parametrize("format", ["tflite", "circle"])
def test_block_scales_take_the_shape_of_their_tensor(format):
    assert_matches(tensors_of(blockwise_model(format, SCALES.ravel())[0])[0].quant.scale, SCALES)


@pytest.mark.parametrize(
    ("field", "value", "error", "message"),
    [
        ("blockSize", 0, clb.ModelError, "blocks of 0 do not divide"),
        ("blockSize", -4, clb.ModelError, "blocks of -4 do not divide"),
        ("blockSize", 3, clb.ModelError, "blocks of 3 do not divide"),
        ("blockSize", 2, clb.ModelError, "12 blocks, but 6 scales"),
        ("scales", 2, clb.ModelError, "refers to tensor 2"),
        ("scales", -1, clb.ModelError, "refers to tensor -1"),
        ("scales", 0, clb.UnsupportedError, "must be float16 constants"),
        ("zeroPoints", 1, clb.UnsupportedError, "with zero points"),
        ("blockShape", [4, 1], clb.UnsupportedError, "another axis"),
    ],
)
def test_damaged_blocks(field, value, error, message):
    model, details = blockwise_model()
    setattr(details, field, value)
    with pytest.raises(error, match=message):
        tensors_of(model)


def test_blocks_need_parameters_and_contents():
    model, _ = blockwise_model()
    model.table.tensors[0].buffer = 0
    with pytest.raises(clb.UnsupportedError, match="must be a constant"):
        tensors_of(model)
    model.table.tensors[0].quantization.details = None
    with pytest.raises(clb.ModelError, match="has no parameters"):
        tensors_of(model)


def test_an_operator_never_ignores_block_scales():
    model, _ = blockwise_model()
    model.output(y := model.tensor((3, 8), INT4))
    model.op("REVERSE_V2", [0, model.constant([0])], [y])
    with pytest.raises(clb.UnsupportedError, match="reverse_v2: input 0 has blockwise quantization"):
        clb.load(model.build())
