#!/usr/bin/env python3
"""Time classes of models beside the fastest of XNNPACK, ONNX Runtime and OpenVINO that takes each file.

A class is a folder of .tflite and .onnx files. A model's inputs are the .npz file of its name, or else noise.
OpenVINO takes part if it can be imported. This installs it without its telemetry:

    pip install --no-deps --target FOLDER openvino && export PYTHONPATH=FOLDER
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from benchmarking import (
    THREADS,
    describe,
    interpreted,
    median_ratio,
    onnx_runtime,
    peer,
    plain_read,
    print_header,
    print_row,
    seconds,
    time_in_blocks,
)

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.api.model import inspected_calls, network_of
from clbackend.cli.inputs import given_or_seeded
from clbackend.onnxruntime import InferenceSession
from clbackend.runtime.opencl import cl
from clbackend.tolerance import mismatch, relative_error
from clbackend.verification import Verifier
from clbackend.verification.onnx_reference import session_for

Run = Callable[[], Sequence[Any]]
Feed = dict[str, Any]  # In the order of the model's inputs.

_TURNS, _CHAINS, _READ_BYTES = 2**20, 12, 2**29
# Without a function that takes a whole vector, LLVM cuts those of 512 bits in two.
_PEAK = """static inline Vector chained(Vector sum, Vector a) { return sum * a + a; }
kernel void peak(global Vector *y, float a) {
    Vector sums[CHAINS];
    _Pragma("unroll") for (int i = 0; i < CHAINS; i++) sums[i] = a + i;
    for (int turn = 0; turn < TURNS; turn++)
        _Pragma("unroll") for (int i = 0; i < CHAINS; i++) sums[i] = chained(sums[i], a);
    _Pragma("unroll") for (int i = 1; i < CHAINS; i++) sums[0] += sums[i];
    y[get_global_id(0)] = sums[0];
}"""


def limits() -> tuple[float, float]:
    """What all cores do in a second at best: float32 multiply-adds, and bytes read from memory."""
    with clb.Context() as context, ThreadPoolExecutor(THREADS) as pool:
        queue, items, lanes = context.queue, 8 * THREADS, engine_of(context).target.vector_lanes
        defined = f"-DVector=float{lanes} -DTURNS={_TURNS} -DCHAINS={_CHAINS}"
        kernel = cl.Program(queue.context, _PEAK).build(defined).peak
        sums = cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, 4 * lanes * items)
        computing = min(
            seconds(lambda: kernel(queue, (items,), (1,), sums, np.float32(0.5)).wait()) for _ in range(9)
        )
        reading = min(map(seconds, [plain_read(_READ_BYTES, pool)] * 9))
    return items * _TURNS * _CHAINS * lanes / computing, _READ_BYTES / reading


def float_multiply_adds(model: clb.Model) -> float:
    """Of the latest call. Four of bytes count as one, or two on a CPU without a dot product."""
    worth_of_bytes = 1 / 4 if engine_of(model.context).target.dot_product else 1 / 2
    return sum(
        plan.parts * sizes(task.multiply_adds) * (worth_of_bytes if task.reads[0].dtype.itemsize == 1 else 1)
        for _, plan, selection, sizes in inspected_calls(model)
        for task in {step.task for step in selection.steps_at(sizes) if step.task and step.task.reads}
    )


def openvino(path: Path, feed: Feed, threads: int, precision: str) -> Run:
    import openvino as ov

    model, arrays = ov.Core().read_model(path), list(feed.values())
    model.reshape({position: array.shape for position, array in enumerate(arrays)})
    options = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": precision.replace("fp", "f")}
    request = ov.Core().compile_model(model, "CPU", options).create_infer_request()
    return lambda: request.infer(arrays, share_inputs=True).to_tuple()


def peers(path: Path, feed: Feed, precision: str) -> Iterator[tuple[str, Run]]:
    for threads in sorted({1, THREADS}):
        if path.suffix == ".onnx":
            yield f"ONNX Runtime on {threads}", partial(onnx_runtime(path, threads).run, None, feed)
        else:
            yield f"XNNPACK on {threads}", peer(path.read_bytes(), "xnnpack", [*feed.values()], threads)
        if find_spec("openvino"):
            try:
                yield f"OpenVINO on {threads}", openvino(path, feed, threads, precision)
            except Exception:  # Its front ends have errors of their own, with no common base.
                print(f"OpenVINO on {threads} does not take {path.name}", file=sys.stderr)


def stand_in(path: Path, feed: Feed) -> Run:
    if path.suffix == ".onnx":
        return partial(InferenceSession(path).run, None, feed)
    interpreter = clb.Interpreter(str(path))
    interpreter.allocate_tensors()
    return interpreted(interpreter, [*feed.values()])


def error_of(results: Sequence[Any], expected: Sequence[Any]) -> str:
    pairs = zip(results, expected, strict=True)
    return f"{max(relative_error(a.astype('f4').reshape(b.shape), b.astype('f4')) for a, b in pairs):.0e}"


def measure(
    path: Path, options: argparse.Namespace, peak: float, bandwidth: float, wrong: list[str]
) -> float:
    """Prints its row, and gives its ratio. A difference from the reference is added to `wrong`."""
    with clb.load(path, precision=options.precision) as model:
        given = [str(it) for it in [path.with_suffix(".npz")] if it.exists()]
        arrays = given_or_seeded(given, network_of(model))
        feed = {port.name: array for port, array in zip(model.inputs, arrays, strict=True)}
        if path.suffix == ".onnx":
            expected = session_for(path.read_bytes(), path).run(None, feed)
        else:
            expected = peer(path.read_bytes(), "reference", arrays)()
        runs = {"ours": stand_in(path, feed) if options.stand_in else partial(model, *arrays)}
        runs.update(peers(path, feed, options.precision))
        first = {name: run() for name, run in runs.items()}
        if options.precision == "fp32" and any(map(mismatch, first["ours"], expected)):
            # One flipped rounding may have grown, which takes a look at each operator to tell.
            with closing(Verifier(network_of(model), model.context)) as verifier:
                wrong += [f"{path}: {it}" for it in verifier.compare(arrays).differences[:1]]
        # A short round rules out the peers that are far behind.
        trial = time_in_blocks({name: run for name, run in runs.items() if name != "ours"}, 1, 0.05)
        rivals = [name for name in trial if trial[name][0] < 1.4 * min(trial.values())[0]]
        times = time_in_blocks({name: runs[name] for name in ("ours", *rivals)}, options.rounds, 0.15)
        best = min(rivals, key=lambda name: statistics.median(times[name]))
        ours, theirs = (statistics.median(times[name]) for name in ("ours", best))
        model(*arrays)
        nbytes = path.stat().st_size + sum(array.nbytes for array in (*arrays, *expected))
        shares = float_multiply_adds(model) / peak / ours, nbytes / bandwidth / ours
    ratio = median_ratio(times["ours"], times[best])
    print_row(
        f"{path.stem}{' (held out)' if path.parent.name == 'held-out' else ''}",
        *(np.format_float_positional(it * 1e3, 3, fractional=False, trim="-") for it in (ours, theirs)),
        best,
        f"{ratio:.2f}",
        *(f"{it:.0%}" for it in shares),
        *(error_of(first[name], expected) for name in ("ours", best)),
    )
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, help="models, classes, or folders of classes")
    parser.add_argument("--held-out", action="store_true", help="include each class's folder held-out")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--stand-in", action="store_true", help="call our Interpreter or InferenceSession")
    how.add_argument("--precision", default="fp32", help="for us and OpenVINO; any other is not checked")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    classes: dict[str, list[Path]] = {}
    for given in options.paths:
        found = sorted([*given.rglob("*.tflite"), *given.rglob("*.onnx")]) or [given]
        if not found[0].is_file():
            parser.error(f"no model at {given}")
        for path in map(Path.absolute, found):
            if path.parent.name != "held-out":
                classes.setdefault(path.parent.name, []).append(path)
            elif options.held_out:
                classes.setdefault(path.parents[1].name, []).append(path)

    with tempfile.TemporaryDirectory() as untuned:
        os.environ.setdefault("CLBACKEND_TUNING_DIR", untuned)
        peak, bandwidth = limits()
        print(
            describe(clb.default_context()), "" if find_spec("openvino") else "; OpenVINO is absent", sep=""
        )
        print(f"Peak: {peak / 1e9:.0f} G float32 multiply-adds/s. Bandwidth: {bandwidth / 1e9:.0f} GB/s.")
        columns = ("ours, ms", "peer, ms", "peer, threads", "ratio", "of peak", "of bandwidth")
        ratios, wrong = {}, []
        for name, paths in classes.items():
            print_header(name, *columns, "our error", "the peer's")
            ratios[name] = [measure(path, options, peak, bandwidth, wrong) for path in paths]
    print_header("class", "models", "median", "worst")
    for name, found in ratios.items():
        print_row(name, len(found), f"{statistics.median(found):.2f}", f"{max(found):.2f}")
    if wrong:
        sys.exit("\n".join(["These results are WRONG:", *wrong]))


if __name__ == "__main__":
    main()
