"""Time a model: its cold and warm start, its latency from NumPy in to NumPy out, and each of its kernels."""

from __future__ import annotations

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from clbackend.api.context import Context, engine_of
from clbackend.api.model import Model, inspected_calls, load, network_of
from clbackend.child import call_in_child
from clbackend.cli import common, destinations, input_options
from clbackend.cli.inputs import given_or_seeded
from clbackend.cli.output import in_time, note, print_fields, print_json, print_table
from clbackend.tuning.profile import Timing, profile

Report = dict[str, Any]

_LEAST_RUNS, _WARM_UP_SECONDS = 10, 0.3
_PROFILE_SECONDS, _MOST_PROFILE_ROUNDS = 1.0, 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    input_options.add_arguments(parser)
    add = parser.add_argument
    add(
        "--seconds", type=common.positive(float), default=3.0, help="how long to time inferences (default: 3)"
    )
    add("--runs", type=common.positive(int), metavar="N", help="time exactly this many instead")
    add("--no-start", action="store_true", help="do not time the cold and warm start")
    add("--profile", action="store_true", help="add a table of the kernels and their times")
    add("--trace", metavar="FILE", help="write the kernels' times as a trace that Perfetto opens")
    common.add_device(parser)
    common.add_precision(parser)
    common.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.trace:
        destinations.check(arguments.trace, [arguments.model, *arguments.inputs])
    with common.open_context(arguments) as context:
        model = load(arguments.model, context=context, precision=arguments.precision)
        arrays = given_or_seeded(arguments.inputs, network_of(model), input_options.options_of(arguments))
        report: Report = {"model": arguments.model, **common.device_facts(context)}
        report |= _latency(lambda: model(*arrays), arguments.runs, arguments.seconds)
        kernels = _kernels(model, report["median_seconds"]) if arguments.profile or arguments.trace else []
        if kernels:
            report["kernel_clock"] = "device" if engine_of(context).profiling_queue else "host"
    if report.get("kernel_clock") == "host":
        note("the driver has no profiling queue, so each kernel's time includes a round trip from the host")
    if not arguments.no_start:
        report |= _starts(arguments, context)
    if arguments.profile:
        report["kernels"] = kernels
    if arguments.trace:
        destinations.write(arguments.trace, json.dumps(_trace(kernels, context)).encode())
        note(f"wrote {arguments.trace}")
    with destinations.printing_apart_from(arguments.trace):
        if arguments.json:
            print_json(report)
        else:
            _print_report(report, context)
    return 0


def _latency(infer: Callable[[], object], runs: int | None, seconds: float) -> Report:
    infer()  # Some drivers compile at the first launch.
    warm = time.perf_counter() + _WARM_UP_SECONDS
    while time.perf_counter() < warm:
        infer()
    process, thread, clock = time.process_time(), time.thread_time(), [time.perf_counter()]
    while len(clock) <= (runs or _LEAST_RUNS) or (runs is None and clock[-1] - clock[0] < seconds):
        infer()
        clock.append(time.perf_counter())
    process, thread, times = time.process_time() - process, time.thread_time() - thread, np.diff(clock)
    return {
        "runs": times.size,
        "median_seconds": float(np.median(times)),
        "p99_seconds": float(np.percentile(times, 99)),
        "host_cpu_seconds": thread / times.size,
        "process_cpu_seconds": process / times.size,
    }


def _starts(arguments: argparse.Namespace, context: Context) -> Report:
    """Two new processes share a new cache, which the first fills for the second."""
    request = (
        arguments.model,
        arguments.inputs,
        input_options.options_of(arguments),
        context.device.selector,
        context.target,
        arguments.precision,
    )
    starts = {}
    with tempfile.TemporaryDirectory(prefix="clbackend-bench-") as cache:
        environment = {name: it for name, it in os.environ.items() if name != "POCL_CACHE_DIR"}
        # NVIDIA's driver and Mesa keep caches of their own.
        environment |= dict.fromkeys(
            ("CLBACKEND_CACHE_DIR", "CUDA_CACHE_PATH", "MESA_SHADER_CACHE_DIR"), cache
        )
        for kind in ("cold", "warm"):
            note(f"timing a {kind} start")
            began = time.time()
            starts[f"{kind}_start_seconds"] = (
                call_in_child(first_result, *request, environment=environment) - began
            )
    return starts


def first_result(
    path: str,
    inputs: list[str],
    options: input_options.InputOptions,
    selector: str,
    target: str,
    precision: str,
) -> float:
    """Runs in the child, and returns when the result came."""
    with Context(selector, target) as context:
        model = load(path, context=context, precision=precision)
        model(*given_or_seeded(inputs, network_of(model), options))
        return time.time()


def _kernels(model: Model, latency: float) -> list[Report]:
    rounds = int(np.clip(_PROFILE_SECONDS / latency, 3, _MOST_PROFILE_ROUNDS))
    timings: list[Timing] = []
    for call in inspected_calls(model):
        elapsed = timings[-1].start + timings[-1].seconds if timings else 0
        timings += [replace(it, start=elapsed + it.start) for it in profile(call, rounds)]
    return [_describe(it) for it in timings]


def _describe(timing: Timing) -> Report:
    step, nanoseconds = timing.step, max(timing.seconds * 1e9, 1)
    return {
        "operators": list(step.labels),
        "kernel": step.name,
        "output": " ".join(map(str, timing.outputs)),
        "start_seconds": timing.start,
        "seconds": timing.seconds,
        "gmac_per_second": timing.multiply_adds / nanoseconds,
        "gb_per_second": timing.nbytes / nanoseconds,
    }


def _trace(kernels: list[Report], context: Context) -> Report:
    """In Chrome's trace event format, whose times are microseconds."""
    track = {"pid": 1, "tid": 1}
    events: list[Report] = [
        {"ph": "M", "name": "process_name", "args": {"name": context.device.name}, **track}
    ]
    for it in kernels:
        times = {"ts": round(it["start_seconds"] * 1e6, 3), "dur": round(it["seconds"] * 1e6, 3)}
        name = ", ".join(it["operators"]) or it["kernel"]
        events.append({"ph": "X", "name": name, "cat": "kernel", "args": it, **times, **track})
    return {"traceEvents": events}


def _print_report(report: Report, context: Context) -> None:
    lines = {
        "cold_start": ("Cold start", "new process to first result, caches empty"),
        "warm_start": ("Warm start", "the same, caches filled"),
        "median": ("Median latency", f"of {report['runs']} inferences"),
        "p99": ("p99 latency", ""),
        "host_cpu": ("Host CPU time", "an inference, in the calling thread"),
        "process_cpu": ("All CPU time", "an inference, with the driver's threads"),
    }
    fields = [
        (name, f"{in_time(report[f'{key}_seconds']):>10}  {remark}".rstrip())
        for key, (name, remark) in lines.items()
        if f"{key}_seconds" in report
    ]
    print_fields([("Device", common.device_line(context)), *fields])
    if kernels := report.get("kernels"):
        total = sum(it["seconds"] for it in kernels)
        print(f"\n{len(kernels)} launches, {in_time(total)} in kernels\n")
        print_table(
            ("Operators", "Kernel", "Output", ">Time", ">Share", ">GMAC/s", ">GB/s"),
            [
                (
                    ", ".join(it["operators"]),
                    it["kernel"],
                    it["output"],
                    in_time(it["seconds"]),
                    f"{it['seconds'] / (total or 1):.1%}",
                    f"{it['gmac_per_second']:.1f}" if it["gmac_per_second"] else "",
                    f"{it['gb_per_second']:.1f}",
                )
                for it in kernels
            ],
        )
