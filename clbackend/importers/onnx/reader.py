"""Read an .onnx file into a checked `OnnxFile`."""

from __future__ import annotations

import onnx
from google.protobuf.message import DecodeError

from clbackend.errors import ModelError
from clbackend.importers.onnx.file import OnnxFile
from clbackend.importers.onnx.flattening import Flattener
from clbackend.importers.onnx.interface import DeclaredValue, OnnxInterface
from clbackend.importers.onnx.old_opsets import upgraded
from clbackend.importers.onnx.tensors import Weights, type_name
from clbackend.importers.onnx.wire import without_weights
from clbackend.importers.source import ModelSource


def parse(source: ModelSource) -> OnnxFile:
    content, model = source.main.content, onnx.ModelProto()
    slim, places = without_weights(memoryview(content))
    try:
        model.ParseFromString(slim)
    except DecodeError as error:
        raise ModelError(f"the ONNX model is damaged or cut short: {error}") from error
    if not model.graph.output:
        raise ModelError("the ONNX model is damaged or cut short: its graph has no output")
    weights = Weights(content, [(model.graph.initializer[at], place) for at, place in places.items()])
    model = upgraded(model, content)
    flattener = Flattener(model, weights, source.definitions)
    subgraphs = flattener.subgraphs()
    weights.finish(source)
    main = subgraphs[0]
    declared = {it.name: it for it in (*model.graph.input, *model.graph.output)}
    return OnnxFile(
        "onnx",
        subgraphs,
        {},
        content,
        custom_names=frozenset(flattener.custom_names),
        path=source.path,
        refusals=flattener.refusals,
        interface=OnnxInterface(
            inputs=[_declared(declared[main.tensors[it].name]) for it in main.inputs],
            outputs=[_declared(it) for it in model.graph.output],
            about={
                "producer_name": model.producer_name,
                "graph_name": model.graph.name,
                "domain": model.domain,
                "description": model.doc_string,
                "graph_description": model.graph.doc_string,
                "version": model.model_version if model.HasField("model_version") else 2**63 - 1,
                "custom_metadata_map": {it.key: it.value for it in model.metadata_props},
            },
        ),
        weights=weights.blocks,
    )


def _declared(value: onnx.ValueInfoProto) -> DeclaredValue:
    tensor = value.type.tensor_type
    shape = (
        it.dim_value if it.HasField("dim_value") and it.dim_value >= 0 else it.dim_param or None
        for it in tensor.shape.dim
    )
    return DeclaredValue(value.name, f"tensor({type_name(tensor.elem_type).lower()})", tuple(shape))
