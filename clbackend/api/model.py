"""Whole models on the device."""

from __future__ import annotations

from typing import Any

import numpy as np

from clbackend.api.context import Context, engine_of, resolve, selector_of
from clbackend.formats.graph_builder import build_graph
from clbackend.formats.reader import read_model
from clbackend.graph.executable import Executable
from clbackend.graph.passes import optimize
from clbackend.values import Array


class Model:
    def __init__(self, source: Any, context: Context, precision: str) -> None:
        subgraph = read_model(source).subgraphs[0]
        graph, _ = build_graph(subgraph, [subgraph.tensors[index].shape for index in subgraph.inputs])
        selector = selector_of(context, use_fp16=precision == "fp16")
        self._executable = Executable(engine_of(context), optimize(graph), selector, {})

    def __call__(self, *inputs: Any) -> tuple[Array, ...]:
        return tuple(self._executable.run([np.require(it, None, "C") for it in inputs]))


def load(path_or_bytes: Any, *, context: Context | None = None, precision: str = "fp32") -> Model:
    return Model(path_or_bytes, resolve(context), precision)
