"""Inputs to compare or time on, for when the user has none."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from clbackend.api.network import Network
from clbackend.errors import ShapeError
from clbackend.importers.model_file import Subgraph
from clbackend.ir.dtypes import integer_range, is_narrow, kind_of
from clbackend.ir.values import Array, DType, Shape, TensorType
from clbackend.text import printable
from clbackend.tuning.profile import seeded_array

_LOOK_UPS = ("EMBEDDING_LOOKUP", "GATHER", "GATHER_ND", "Gather", "GatherElements", "GatherND")


def random_array(rng: np.random.Generator, shape: Shape, dtype: DTypeLike) -> Array:
    """Integers over the type's whole range, fair booleans, or standard normal floats."""
    kind: DType = np.dtype(dtype)
    if kind.kind == "c":
        return np.asarray(rng.standard_normal(shape) + 1j * rng.standard_normal(shape), kind)
    if kind_of(kind) == "f":
        return np.asarray(rng.standard_normal(shape), kind)
    low, high = (0, 1) if kind.kind == "b" else integer_range(kind)
    drawn = rng.integers(low, high, shape, np.dtype(np.int8) if is_narrow(kind) else kind, endpoint=True)
    return np.asarray(drawn, kind)


def random_inputs(network: Network, rng: np.random.Generator, shapes: Sequence[Shape] = ()) -> list[Array]:
    """For the main graph; of the shapes that the file stores, unless `shapes` are given."""
    main, function = network.file.subgraphs[0], network.graphs.module.functions[0]
    may_be_indices = any(operator.name in _LOOK_UPS for operator in main.operators)

    shape_inputs = network.graphs.outline.shape_inputs(0)

    def noise(tensor: TensorType) -> Array:
        if may_be_indices and tensor.dtype.kind == "i" and tensor.dtype.itemsize > 2:
            return seeded_array(tensor.shape, tensor.dtype, rng)
        return random_array(rng, tensor.shape, tensor.dtype)

    return [
        _stored_shape(main, index)
        if position in shape_inputs
        else noise(function.tensors[index].type_with(shape))
        for position, (index, shape) in enumerate(
            zip(main.inputs, shapes or function.stored_shapes, strict=True)
        )
    ]


def _stored_shape(subgraph: Subgraph, index: int) -> Array:
    """An input that gives an operator its output's shape gets the one that the file has for that output."""
    tensor = subgraph.tensors[index]
    for operator in subgraph.operators:
        if index in operator.inputs and operator.outputs:
            shape = subgraph.tensors[operator.outputs[0]].shape
            if tensor.shape == (len(shape),):
                return np.array(shape, tensor.dtype)
    raise ShapeError(
        f"input '{printable(tensor.name)}' decides a shape, so it cannot be random; give the inputs"
    )
