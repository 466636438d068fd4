"""What the reader says of files that are damaged, too large, or something else."""

import contextlib
import io
import pickle
import zipfile

import numpy as np
import pytest
from PIL import Image

from clbackend import limits
from clbackend.errors import ModelError, UnsupportedError
from clbackend.importers.reader import read_model
from clbackend.ir.quant import Quant
from clbackend.text import printable
from tests.support.builder import ModelBuilder


def small_model(format="tflite"):
    model = ModelBuilder(format)
    x = model.input((1, 2), np.int8, Quant(0.5), name="x\n\x1b[2J")
    weights = model.constant(np.ones((2, 2), np.int8), Quant([1, 2], axis=0))
    y = model.tensor((1, 2), np.int8, Quant(0.25))
    model.op("Custom", [x], [y], custom_options=b"abc")
    model.op("FULLY_CONNECTED", [x, weights, None], [y])
    model.op("RESHAPE", [x], [y], new_shape=[1, 2])
    model.op("CALL_ONCE", [], [])
    model.output(y)
    model.signature("serve", {"x": x}, {"y": y})
    return model


@pytest.fixture(params=["tflite", "circle"])
def model(request):
    return small_model(request.param)


def refusal(content, error=ModelError):
    with pytest.raises(error) as caught:
        read_model(content)
    assert str(caught.value).isprintable()
    return str(caught.value)


def picture(format):
    Image.new("RGB", (2, 2)).save(file := io.BytesIO(), format)
    return file.getvalue()


def archive(name):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as writer:
        writer.writestr(name, "x")
    return file.getvalue()


OTHER_FILES = {
    "empty": b"",
    "truncated": b"\x1c\0\0\0TF",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    "HTML": b"\n\n<!DOCTYPE html>\n<html>",
    "HDF5": b"\x89HDF\r\n\x1a\n",
    "pickle": pickle.dumps({}),
    "PyTorch": archive("model/data.pkl"),
    "Keras": archive("metadata.json"),
    "zip": archive("model.tflite"),
    "text": b"cat\ndog\n",
    "damaged": bytes(64),
    **{format: picture(format) for format in ("PNG", "JPEG", "BMP", "GIF", "TIFF")},
}


@pytest.mark.parametrize("kind", OTHER_FILES)
def test_other_files_are_named(kind):
    assert kind in refusal(OTHER_FILES[kind])


def test_bad_paths(tmp_path):
    assert "missing.tflite: cannot be read" in refusal(tmp_path / "missing.tflite")
    assert "cannot be read" in refusal(tmp_path)
    assert "cannot be read" in refusal("a\0b")
    assert "path or bytes, not NoneType" in refusal(None)


@pytest.mark.parametrize(
    ("part", "fields", "message"),
    [
        (lambda m: m.model, {"subgraphs": []}, "no subgraph"),
        (lambda m: m.table, {"inputs": [-1]}, "tensor -1"),
        (lambda m: m.table, {"outputs": [3]}, "tensor 3, but there are 3"),
        (lambda m: m.table.operators[1], {"inputs": [-2]}, "tensor -2"),
        (lambda m: m.table.operators[1], {"outputs": [-1]}, "tensor -1"),
        (lambda m: m.table.operators[1], {"intermediates": [3]}, "tensor 3"),
        (lambda m: m.table.operators[1], {"opcodeIndex": 4}, "operator code 4"),
        (lambda m: m.table.operators[0], {"largeCustomOptionsOffset": 2**40}, "ends at byte"),
        (lambda m: m.table.operators[3].builtinOptions, {"initSubgraphIndex": 1}, "subgraph 1"),
        (lambda m: m.model.operatorCodes[0], {"customCode": None}, "without a name"),
        (lambda m: m.table.tensors[0], {"shape": [1, -2]}, "negative length"),
        (lambda m: m.table.tensors[0], {"shapeSignature": [-1]}, "shape signature"),
        (lambda m: m.table.tensors[1], {"buffer": 2}, "buffer 2"),
        (lambda m: m.table.tensors[1], {"shape": [2, 3]}, "holds 4 bytes, but int8[2, 3] takes 6"),
        (lambda m: m.model.buffers[1], {"offset": 2**64 - 2, "size": 4}, "ends at byte"),
        (lambda m: m.table.tensors[0].quantization, {"zeroPoint": [128]}, "zero point 128"),
        (lambda m: m.table.tensors[0].quantization, {"scale": [np.nan]}, "scale nan"),
        (lambda m: m.table.tensors[1].quantization, {"quantizedDimension": 2}, "axis 2"),
        (lambda m: m.model.signatureDefs[0], {"subgraphIndex": 1}, "subgraph 1"),
        (lambda m: m.model.signatureDefs[0].outputs[0], {"tensorIndex": 3}, "tensor 3"),
    ],
)
def test_damage(model, part, fields, message):
    vars(part(model)).update(fields)
    assert message in refusal(model.build())


@pytest.mark.parametrize(
    ("shape", "message"),
    [([1] * 9, "9 axes"), ([2**16] * 2, "4294967296 bytes"), ([0] + [2**30] * 7, "bytes")],
)
def test_tensor_limits(model, shape, message):
    model.table.tensors[0].shape = shape
    assert message in refusal(model.build(), UnsupportedError)


def aliases(table, count):
    """`count` entries for a vector of tables, which all point at one copy of `table`."""
    offsets = []

    class Alias:
        def Pack(self, builder):
            if not offsets:
                offsets.append(table.Pack(builder))
            return offsets[0]

    return [Alias()] * count


@pytest.mark.parametrize(
    ("field", "limit"),
    [
        ("tensors", limits.MAX_TENSORS),
        ("operators", limits.MAX_OPERATORS),
        ("subgraphs", limits.MAX_SUBGRAPHS),
    ],
)
def test_count_limits(field, limit):
    model = small_model()
    owner = model.model if field == "subgraphs" else model.table
    setattr(owner, field, aliases(getattr(owner, field)[0], limit + 1))
    assert f"{limit + 1} {field}" in refusal(model.build(), UnsupportedError)


def test_a_table_listed_twice(model):
    model.table.tensors = aliases(model.table.tensors[0], 3)
    assert "overlaps" in refusal(model.build())


def test_many_tables_that_share_one_long_vector(model):
    for _ in range(100):
        operator = model.op("Custom", [], [])
        operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize = 8, 2**20
    assert "overlapping" in refusal(model.build() + bytes(2**20))


def test_edge_tpu(model):
    model.op("edgetpu-custom-op", [0], [2])
    assert "Edge TPU" in refusal(model.build(), UnsupportedError)


def test_custom_quantization(model):
    quantization = model.table.tensors[1].quantization
    quantization.detailsType = model.schema.QuantizationDetails.CustomQuantization
    quantization.details = model.schema.CustomQuantizationT()
    assert "custom" in refusal(model.build(), UnsupportedError)


@pytest.mark.parametrize(
    ("format", "field", "message"),
    [("circle", "compressionType", "compressed"), ("tflite", "externalBuffer", "another file")],
)
def test_the_tensor_slot_that_the_formats_use_differently(format, field, message):
    model = small_model(format)
    setattr(model.table.tensors[1], field, 1)
    assert message in refusal(model.build(), UnsupportedError)


def test_the_subgraph_slot_that_the_formats_use_differently():
    model = small_model()
    model.table.debugMetadataIndex = 1  # Where circle keeps data_format.
    content = model.build()
    assert read_model(content).format == "tflite"
    assert "channels-first" in refusal(content.replace(b"TFL3", b"CIR0"), UnsupportedError)


def test_every_truncation(model):
    content = model.build()
    for length in range(len(content.rstrip(b"\0")) + 1):
        refusal(content[:length])


def test_mutations_raise_nothing_else(model):
    rng, original = np.random.default_rng(0), np.frombuffer(model.build(), np.uint8)
    for _ in range(1000):
        content = original.copy()
        content[rng.integers(0, content.size, 2)] = rng.choice([0, 1, 4, 127, 128, 255, rng.integers(256)], 2)
        with contextlib.suppress(ModelError, UnsupportedError):
            read_model(content.tobytes())


def test_printable():
    assert printable("é\n\x1b[2J\u202e") == r"é\n\x1b[2J\u202e"
    assert printable("abcdef", limit=3) == "abc..."
