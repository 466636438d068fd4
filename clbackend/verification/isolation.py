"""Cutting a model apart, so that each operator runs on inputs given from outside."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from clbackend.importers.model_file import ModelFile
from clbackend.ir.values import StaticShape


def isolated(file: ModelFile, cut: Mapping[int, StaticShape]) -> ModelFile:
    """Operators read each tensor in `cut` from a further input, in that order. It is an output too."""
    main = file.subgraphs[0]
    twins = {index: len(main.tensors) + position for position, index in enumerate(cut)}
    tensors = [replace(main.tensors[it], shape=shape, shape_signature=shape) for it, shape in cut.items()]
    operators = [
        replace(operator, inputs=tuple(None if it is None else twins.get(it, it) for it in operator.inputs))
        for operator in main.operators
    ]
    main = replace(
        main,
        tensors=(*main.tensors, *tensors),
        operators=tuple(operators),
        inputs=(*main.inputs, *twins.values()),
        outputs=(*main.outputs, *cut),
    )
    return replace(file, subgraphs=(main, *file.subgraphs[1:]), signatures={})
