"""Compare a model with LiteRT or ONNX Runtime, tensor by tensor, and name the first operator that differs."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict

import numpy as np

from clbackend.api.network import Network
from clbackend.cli import common, input_options, inputs
from clbackend.cli.output import print_json, progress
from clbackend.importers.reader import read_model
from clbackend.ir.values import Array
from clbackend.verification import Report, Verifier, random_inputs

_CALLS_WITH_STATE = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    input_options.add_arguments(parser)
    parser.add_argument(
        "--calls", type=common.positive(int), metavar="N", help="inferences (default: 1, or 20 with state)"
    )
    common.add_device(parser)
    common.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    network = Network(read_model(arguments.model))
    calls = arguments.calls or (_CALLS_WITH_STATE if network.graphs.outline.variables else 1)
    reports: list[Report] = []
    with (
        common.open_context(arguments) as context,
        closing(Verifier(network, context)) as verifier,
        progress(calls) as show,
    ):
        for call, arrays in zip(range(calls), _inputs(arguments, network), strict=False):
            show(call, "comparing with the reference")
            reports.append(verifier.compare(arrays))
            if reports[-1].differences:
                break
        facts = common.device_facts(context)
    differences, is_isolated = reports[-1].differences, any(it.is_isolated for it in reports)
    error = max(it.output_error for it in reports)
    if arguments.json:
        summary = {"agrees": not differences, "calls": len(reports), "tensors": reports[-1].tensors}
        floats = {"output_error": error if np.isfinite(error) else None, "isolated": is_isolated}
        print_json({**facts, **summary, **floats, "differences": [asdict(it) for it in differences]})
    elif differences:
        print(f"In call {len(reports)}, {differences[0]}")
        print(f"Tensors that differ: {len(differences)} of {reports[-1].tensors}.")
    else:
        print(f"Agrees with the reference. Tensors compared: {reports[-1].tensors}; calls: {calls}.")
        if error:
            print(f"The largest error in a float output is {error:.1e} of its scale.")
        if is_isolated:
            print("Float rounding grows along this model, so each operator ran on the reference's inputs.")
    return int(bool(differences))


def _inputs(arguments: argparse.Namespace, network: Network) -> Iterator[list[Array]]:
    """Those given, again and again; or fresh noise for each call."""
    given = inputs.given_or_seeded(arguments.inputs, network, input_options.options_of(arguments))
    given, rng = [np.require(it, None, "C") for it in given], np.random.default_rng(0)
    while True:
        yield given if arguments.inputs else random_inputs(network, rng)
