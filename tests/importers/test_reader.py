"""What the reader makes of well-formed files."""

from collections import Counter

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from clbackend.importers.reader import read_model
from clbackend.ir.quant import Quant
from tests.support.builder import ModelBuilder
from tests.support.shared_models import MODELS, each_model, manifest


@pytest.fixture(params=["tflite", "circle"])
def model(request):
    return ModelBuilder(request.param)


def main_of(model):
    return read_model(model.build()).subgraphs[0]


def test_paths_and_buffers_are_read_alike(model, tmp_path):
    model.output(model.constant([1, 2, 3]))
    content, path = model.build(), tmp_path / "misnamed.onnx"
    path.write_bytes(content)
    for given in (path, str(path), content, bytearray(content), memoryview(content)):
        file = read_model(given)
        assert (file.format, file.content) == (model.format, content)
        assert file.subgraphs[0].tensors[0].data.tolist() == [1, 2, 3]


def test_a_mutable_buffer_is_not_kept(model):
    model.constant([7])
    content = bytearray(model.build())
    file = read_model(content)
    content[:] = bytes(len(content))
    assert file.subgraphs[0].tensors[0].data.tolist() == [7]


def test_tensors(model):
    model.input((1, 3), np.int8, Quant(0.5, -3), name="größe", signature=(-1, 3))
    model.variable((2,), np.float32)
    model.tensor((2,), "STRING")
    model.resource()
    model.tensor((), 99)
    x, state, *others = main_of(model).tensors
    assert (x.name, x.shape, x.shape_signature, x.dtype) == ("größe", (1, 3), (-1, 3), np.int8)
    assert (x.quant, x.data, x.is_variable) == (Quant(0.5, -3), None, False)
    assert (state.is_variable, state.shape_signature) == (True, (2,))
    assert [(t.type_name, t.dtype) for t in others] == [
        ("STRING", None),
        ("RESOURCE", None),
        ("TYPE_99", None),
    ]


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32"])
@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_constants(model, dtype, shape):
    array = np.arange(1, 1 + np.prod(shape)).astype(dtype).reshape(shape)
    model.constant(array)
    data = main_of(model).tensors[0].data
    np.testing.assert_array_equal(data, array, strict=True)
    assert not data.flags.writeable


def test_an_empty_input_or_result_is_no_constant(model):
    model.op("RELU", [model.input((0,), np.float32)], [model.tensor((0,), np.float32)])
    assert [tensor.data for tensor in main_of(model).tensors] == [None, None]


@pytest.mark.parametrize(("offset", "is_view"), [(1024, True), (1025, False)])
def test_a_buffer_after_the_flatbuffer_is_copied_only_to_align_it(model, offset, is_view):
    model.constant([0, 0])
    buffer = model.model.buffers[-1]
    buffer.data, buffer.offset, buffer.size = None, offset, 8
    content = model.build().ljust(offset, b"\0") + np.int32([5, -6]).tobytes()
    data = read_model(content).subgraphs[0].tensors[0].data
    assert (data.tolist(), data.flags.aligned, data.flags.writeable) == ([5, -6], True, False)
    assert np.shares_memory(data, np.frombuffer(content, np.uint8)) == is_view


@pytest.mark.parametrize(
    ("shape", "dtype", "scales", "axis", "expected"),
    [
        ((3, 2), np.int8, [0.5, 2], 1, Quant([0.5, 2], 0, axis=1)),
        ((2,), np.int32, [0.5, 2], 3, Quant([0.5, 2], 0, axis=0)),
        ((3, 2), np.int8, [0.5], 1, Quant(0.5)),
        ((2,), np.uint8, [0], 0, None),
        ((2,), np.float32, [0.5], 0, None),
    ],
)
def test_quantization_as_converters_write_it(model, shape, dtype, scales, axis, expected):
    stored = model.table.tensors[model.tensor(shape, dtype, Quant(1))].quantization
    stored.scale, stored.zeroPoint, stored.quantizedDimension = scales, [0] * len(scales), axis
    (tensor,) = main_of(model).tensors
    assert tensor.quant == expected
    assert (tensor.stored_quantization[0].tolist(), tensor.stored_quantization[2]) == (scales, axis)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("DEPTHWISE_CONV_2D", {"stride_w": 2, "stride_h": 3, "dilation_w_factor": 4, "padding": 1}),
        ("ADD", {"pot_scale_int16": False, "fused_activation_function": 3}),
        ("MEAN", {"keep_dims": True}),
        ("RESHAPE", {"new_shape": (2, -1)}),
        ("VAR_HANDLE", {"shared_name": "state", "container": ""}),
        ("GELU", {"approximate": True}),
        ("STABLEHLO_TRANSPOSE", {"permutation": (1, 0)}),
    ],
)
def test_options(model, name, options):
    model.op(name, [], [], **options)
    (operator,) = main_of(model).operators
    assert (operator.name, operator.is_custom) == (name, False)
    assert operator.options.items() >= options.items()


def test_operands_and_custom_operators(model):
    a, b, c = (model.tensor((1,), np.float32) for _ in range(3))
    model.op("Mine", [a, None], [b], intermediates=[c], custom_options=b"\1\2")
    (op,) = main_of(model).operators
    assert (op.name, op.is_custom, op.options, op.custom_options) == ("Mine", True, {}, b"\1\2")
    assert (op.inputs, op.outputs, op.intermediates) == ((a, None), (b,), (c,))


@pytest.mark.parametrize(
    ("format", "byte", "wide", "name"),
    [
        ("tflite", 3, 0, "CONV_2D"),
        ("tflite", 0, 3, "CONV_2D"),
        ("tflite", 127, 9000, "BUILTIN_9000"),
        ("circle", -2, 0, "INSTANCE_NORM"),
        ("circle", -6, -6, "RMS_NORM"),
        ("circle", 127, 150, "GELU"),
    ],
)
def test_operator_codes(format, byte, wide, name):
    model = ModelBuilder(format)
    model.op("RELU", [], [])
    opcode = model.model.operatorCodes[0]
    opcode.deprecatedBuiltinCode, opcode.builtinCode = byte, wide
    assert main_of(model).operators[0].name == name


def test_subgraphs_and_signatures(model):
    other = model.subgraph("other")
    x, y = other.input((1,), np.int32), other.constant([4])
    other.output(y)
    other.signature("serve", {"x": x}, {"y": y})
    file = read_model(model.build())
    subgraph, signature = file.subgraphs[1], file.signatures["serve"]
    assert (subgraph.name, subgraph.inputs, subgraph.outputs) == ("other", (x,), (y,))
    assert (signature.subgraph, signature.inputs, signature.outputs) == (1, {"x": x}, {"y": y})


@each_model("core", "full", "refuse")
def test_real_models_have_the_operators_of_the_manifest(path):
    (row,) = (row for row in manifest("core", "full", "refuse") if MODELS / row["file"] == path)
    operators = [operator for subgraph in read_model(path).subgraphs for operator in subgraph.operators]
    counts = Counter(f"CUSTOM({op.name})" if op.is_custom else op.name for op in operators)
    assert {f"{name}:{count}" for name, count in counts.items()} == set(row["operators"].split())


@each_model("core", "full")
def test_real_models_have_the_tensors_that_litert_sees(path):
    if path.suffix == ".circle":
        pytest.skip("LiteRT does not read .circle")
    tensors = read_model(path).subgraphs[0].tensors
    for detail in Interpreter(model_path=str(path)).get_tensor_details():
        tensor = tensors[detail["index"]]
        assert (tensor.name, tensor.shape) == (detail["name"], tuple(detail["shape"]))
        assert tensor.shape_signature == tuple(detail["shape_signature"])
        assert tensor.dtype is None or tensor.dtype == detail["dtype"]
        scales = detail["quantization_parameters"]["scales"]
        np.testing.assert_array_equal(tensor.stored_quantization[0], scales)
        if scales.size and scales.all() and tensor.dtype.kind in "iu":
            np.testing.assert_array_equal(tensor.quant.scale, scales)
