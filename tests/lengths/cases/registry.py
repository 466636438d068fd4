"""What a case is, and short ways to add one."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from clbackend import Quant
from clbackend.importers.reader import read_model
from tests.support.onnx_models import OnnxGraph
from tests.support.reference import random_array
from tests.support.sequences import SequenceCases

CASES = {}  # By label.


class OnnxCases(OnnxGraph):
    def __init__(self, opset):
        super().__init__(opset)
        self.arrays = []

    def given(self, array, quant=None):
        self.arrays.append(array)
        return self.input(array.shape, array.dtype)


@dataclass(frozen=True)
class Case:
    """`write(builder, *lengths)` adds the operators. An input's axis is free if the lengths change it."""

    write: Callable
    length_count: int
    format: str = "tflite"
    opset: int = 23
    # Whether the lengths are known to decide what it does, so that each may need its own compilation.
    fixes_lengths: bool = False

    def written(self, lengths):
        builder = OnnxCases(self.opset) if self.format == "onnx" else SequenceCases(self.format)
        self.write(builder, *lengths)
        return builder

    def arrays(self, lengths):
        return self.written(lengths).arrays

    @cached_property
    def content(self):
        """The file stores 1 for each length, as a converter's placeholder."""
        stored, other = (self.written([it] * self.length_count) for it in (1, 5))
        signatures = [
            [length if length == changed else -1 for length, changed in zip(a.shape, b.shape, strict=True)]
            for a, b in zip(stored.arrays, other.arrays, strict=True)
        ]
        return (_onnx_file if self.format == "onnx" else _tflite_file)(stored, signatures)

    @property
    def operators(self):
        """Their names, with those in subgraphs."""
        if self.format == "onnx":
            nodes = self.written([1] * self.length_count).graph().node
            return {f"{it.domain}.{it.op_type}".lstrip(".") for it in nodes}
        return {it.name for graph in read_model(self.content).subgraphs for it in graph.operators}


def _tflite_file(builder, signatures):
    for index, signature in zip(builder.table.inputs, signatures, strict=True):
        builder.table.tensors[index].shapeSignature = signature
    return builder.build()


def _onnx_file(builder, signatures):
    model, names = builder.model(), (f"length{it}" for it in count())
    for port, signature in zip(model.graph.input, signatures, strict=True):
        for axis, length in zip(port.type.tensor_type.shape.dim, signature, strict=True):
            if length < 0:
                axis.dim_param = next(names)
    return model.SerializeToString()


@dataclass(frozen=True)
class Input:
    draw: Callable  # Its contents, from a generator.
    quant: Quant | None = None


def x(*shape, dtype=np.float32, quant=None):
    return Input(lambda rng: random_array(rng, shape, dtype), quant)


def within(low, high, *shape, dtype=np.float32):
    return Input(lambda rng: np.asarray(rng.uniform(low, high, shape), dtype))


def below(bound, *shape, dtype=np.int32):
    return Input(lambda rng: np.asarray(rng.integers(0, bound, shape), dtype))


def given(contents, dtype=np.int32):
    """Where it decides a shape, its numbers are free too."""
    return Input(lambda _: np.array(contents, dtype))


def weights(*shape, dtype=np.float32):
    return random_array(np.random.default_rng(shape), shape, dtype)


def add_case(name, write, length_count=None, **options):
    length_count = len(inspect.signature(write).parameters) - 1 if length_count is None else length_count
    label = next(it for number in count(1) if (it := f"{name} {number}") not in CASES)
    CASES[label] = Case(write, length_count, **options)


def placed(builder, operand):
    """An `Input` becomes one of the model's, None is left out, and all else is a constant."""
    if isinstance(operand, Input):
        return builder.given(operand.draw(builder.rng), operand.quant)
    if isinstance(builder, OnnxCases):
        return "" if operand is None else builder.constant(operand)
    return None if operand is None else builder.constant(operand)


def tflite(name, operands, *results, format="tflite", fixes_lengths=False, **options):
    """`operands(*lengths)` lists them. A result is a type, or that and a Quant; by default one of floats."""

    def write(builder, *lengths):
        inputs = [placed(builder, it) for it in operands(*lengths)]
        types = [it if isinstance(it, tuple) else (it,) for it in results or [np.float32]]
        outputs = [builder.tensor((), *it) for it in types]
        builder.op(name, inputs, outputs, **options)
        builder.output(*outputs)

    add_case(name, write, _count_of(operands), format=format, fixes_lengths=fixes_lengths)


def onnx(name, operands, results=1, opset=23, fixes_lengths=False, **attributes):
    domain, _, op_type = name.rpartition(".")

    def write(builder, *lengths):
        inputs = [placed(builder, it) for it in operands(*lengths)]
        outputs = builder(op_type, *inputs, outputs=results, domain=domain, **attributes)
        builder.output(*([outputs] if results == 1 else outputs))

    add_case(name, write, _count_of(operands), format="onnx", opset=opset, fixes_lengths=fixes_lengths)


def _count_of(operands):
    return len(inspect.signature(operands).parameters)
