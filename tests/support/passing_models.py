"""Models for `clbackend run` that need no kernel, written to the current folder."""

from pathlib import Path

import numpy as np
from onnx import helper

from tests.support.builder import ModelBuilder
from tests.support.commands import printed
from tests.support.metadata import add_metadata, with_archive
from tests.support.onnx_models import OnnxGraph

ORANGE = (255, 128, 0)


def saved(model, metadata=None, files=None):
    if metadata:
        add_metadata(model, metadata)
    Path("model.tflite").write_bytes(with_archive(model.build(), files) if files else model.build())
    return "model.tflite"


def identity(shape, dtype, quant=None, names=("x",), signature=None, **extras):
    """A model that gives its inputs back."""
    model = ModelBuilder()
    for name in names:
        x, y = (
            model.input(shape, dtype, quant, name, signature),
            model.tensor(shape, dtype, quant, f"{name}'"),
        )
        model.op("RESHAPE", [x, model.constant(list(signature or shape))], [y])
        model.output(y)
    return saved(model, **extras)


def onnx_identity(shape, **properties):
    graph = OnnxGraph()
    return saved_onnx(graph.output(graph("Identity", graph.input(shape, name="x"))), **properties)


def saved_onnx(graph, **properties):
    """Properties are stored as Python prints them, as Ultralytics' exporter does."""
    model = graph.model()
    helper.set_model_props(model, {key: str(value) for key, value in properties.items()})
    Path("model.onnx").write_bytes(model.SerializeToString())
    return "model.onnx"


def answering(answer, **extras):
    """A model that ignores a 32x32 picture, and gives back its second input, which is saved as answer.npy."""
    np.save("answer.npy", answer)
    model = ModelBuilder()
    model.input((1, 32, 32, 3), np.uint8)
    x, y = model.input(answer.shape, answer.dtype), model.tensor(answer.shape, answer.dtype)
    model.op("RESHAPE", [x, model.constant(list(answer.shape))], [y])
    model.output(y)
    return saved(model, **extras)


def as_the_model_sees(model, *arguments):
    printed("run", model, *arguments, "-o", "out.npy")
    return np.load("out.npy")
