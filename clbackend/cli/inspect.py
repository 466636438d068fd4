"""Describe a model's inputs, outputs, operators and memory, and all that is unsupported. Needs no device."""

from __future__ import annotations

import argparse
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from clbackend.api.network import Network
from clbackend.api.offline import model_selection, plan_without_device
from clbackend.cli import common
from clbackend.cli.kernel_files import write_kernels
from clbackend.cli.output import in_bytes, print_fields, print_json, print_table
from clbackend.compiler.inference import UnsupportedModelError
from clbackend.compiler.schedule import Graph
from clbackend.importers.labels import embedded_labels
from clbackend.importers.model_file import ModelFile
from clbackend.importers.reader import read_model
from clbackend.kernels.variants import Selector, Tuned
from clbackend.runtime.opencl.named_devices import NAMED_DEVICES
from clbackend.runtime.opencl.selection import matching
from clbackend.runtime.opencl.targets import PLANNING_NAMES, target_for, target_name, target_without_device
from clbackend.text import printable
from clbackend.tuning.files import load_choices


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    common.add_device(parser, PLANNING_NAMES)
    common.add_precision(parser)
    parser.add_argument(
        "--kernels", type=Path, metavar="DIR", help="write each distinct kernel there, as a complete .cl file"
    )
    common.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    file = read_model(arguments.model)
    try:
        graphs, unsupported = Network(file).graphs, []
    except UnsupportedModelError as error:
        if arguments.kernels:
            raise
        graphs, unsupported = None, error.problems
    graph, selector = graphs.stored.get(0) if graphs else None, _selector(arguments)
    parts = graphs.likely_graphs(0) if graphs else []
    plan = plan_without_device(*parts, target=selector.target) if parts else None
    tensors = (tensor for subgraph in file.subgraphs for tensor in subgraph.tensors)
    # Tensors may share one buffer of the file.
    constants = {
        it.contents.key: math.prod(it.shape) * it.dtype.itemsize for it in tensors if it.contents and it.dtype
    }
    operators = Counter(operator.name for subgraph in file.subgraphs for operator in subgraph.operators)
    report = {
        "format": file.format,
        "file_bytes": len(file.content),
        "subgraphs": len(file.subgraphs),
        "signatures": list(file.signatures),
        "labels": len(embedded_labels(file) or {}),
        "inputs": [_describe(file, index, graph) for index in file.subgraphs[0].inputs],
        "outputs": [_describe(file, index, graph) for index in file.subgraphs[0].outputs],
        "operators": dict(operators.most_common()),
        "constant_bytes": sum(constants.values()),
        "activation_bytes": None if plan is None else plan.activation_bytes,
        "peak_live_bytes": None if plan is None else plan.peak_live_bytes,
        "steps": None if plan is None else len(plan),
        "on_host": [name for step in plan or () if step.where == "host" for name in step.operators],
        "unsupported": unsupported,
    }
    if graphs and arguments.kernels:
        functions = (*graphs.module.initializers, *graphs.module.callable_functions)
        if not (parts := [it for index in functions for it in graphs.likely_graphs(index)]):
            raise common.CommandError("--kernels: the file does not fix the shapes, which decide the kernels")
        selections = [model_selection(it, selector) for it in parts]
        report["kernels"] = write_kernels(arguments.kernels, selections, selector.target)
    (print_json if arguments.json else _print_report)(report)
    return 0


def _selector(arguments: argparse.Namespace) -> Selector:
    name = target_name(arguments.target, PLANNING_NAMES)
    tuned: Tuned = {}
    if arguments.device is None:
        target = target_without_device(name)
        if name not in NAMED_DEVICES:  # A preset leaves open what the device has.
            target = replace(target, supports_fp16=True, float_pairs="bfloat16" if target.is_cpu else None)
    elif name in NAMED_DEVICES:
        raise common.CommandError(f"the target {name} is a device of its own, so leave out --device")
    else:
        # No Context, which would launch kernels: a driver that can only compile must do.
        device = matching(arguments.device)[0]
        target = target_for(device, name)
        name, tuned = device.name, load_choices(device, target)
    return Selector(target.with_precision(arguments.precision, name or target.name), tuned)


def _describe(file: ModelFile, index: int, graph: Graph | None) -> dict[str, Any]:
    tensor = file.subgraphs[0].tensors[index]
    quant = tensor.quant
    return {
        "name": tensor.name,
        "shape": list((tensor if graph is None else graph.values[index]).shape),
        "shape_signature": list(tensor.shape_signature),
        "dtype": tensor.type_name.lower(),
        "quantization": quant and {"scale": quant.scale, "zero_point": quant.zero_point, "axis": quant.axis},
    }


def _print_report(report: dict[str, Any]) -> None:
    print_table(
        ("", "Name", "Type", "Shape", "Quantization"),
        [
            (side, printable(it["name"]), it["dtype"], _shape(it), _quantization(it["quantization"]))
            for side in ("input", "output")
            for it in report[f"{side}s"]
        ],
    )
    print()
    print_table(
        ("Operator", ">Count"), [(printable(name), count) for name, count in report["operators"].items()]
    )
    print()
    fields = [
        ("File", f".{report['format']}, {in_bytes(report['file_bytes'])}, {report['subgraphs']} subgraph(s)"),
        ("Signatures", ", ".join(map(printable, report["signatures"]))),
        ("Labels", report["labels"] and f"{report['labels']} in the metadata"),
        ("Constants", in_bytes(report["constant_bytes"])),
    ]
    if report["steps"] is not None:
        planned, least = (in_bytes(report[it]) for it in ("activation_bytes", "peak_live_bytes"))
        fields += [("Activations", f"{planned} ({least} live at most)"), ("Steps", report["steps"])]
    elif not report["unsupported"]:
        fields.append(("Activations", "depend on the inputs"))
    fields.append(("On the host", ", ".join(report["on_host"])))
    fields.append(("Kernels", "kernels" in report and f"{len(report['kernels'])} written"))
    print_fields([field for field in fields if field[1]])
    print(
        "\nUnsupported, so the model cannot run:" if report["unsupported"] else "\nEverything is supported."
    )
    for problem in report["unsupported"]:
        print(f"  {problem}")


def _shape(tensor: dict[str, Any]) -> str:
    signature = tensor["shape_signature"]
    return f"{tensor['shape']}" + (f" of {signature}".replace("-1", "any") if -1 in signature else "")


def _quantization(quant: dict[str, Any] | None) -> str:
    if quant is None:
        return ""
    if quant["axis"] is not None:
        return f"along axis {quant['axis']}"
    return f"scale {quant['scale']:.6g}, zero point {quant['zero_point']}"
