#!/usr/bin/env python3
"""Time whole models beside LiteRT, NumPy in to NumPy out. Ratios are our time over the peer's."""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarking import (
    describe,
    median_ratio,
    peer,
    print_header,
    print_row,
    time_beside_xnnpack,
    time_in_blocks,
)

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.runtime.opencl import cl

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))
import numpy as np  # noqa: E402
from generated_networks import generated  # noqa: E402

from tests.support.reference import assert_matches, random_array  # noqa: E402

MODELS = (
    "mobilenet_v2_224_uint8",
    "mobilenet_v2_nchw_int8",
    "deeplabv3_mnv2_dm05_uint8",
    "portrait_prisma_unet_int8",
    "ssd_mobilenet_v1_coco_uint8",
    "deeplabv3_257_f32",
    "mobilenet_v1_025_224_f32",
    "nafx_tcn4_static_f32",
)
BATCHED = ("mobilenet_v1_025_224_f32", "deeplabv3_mnv2_dm05_uint8", "deeplabv3_257_f32")
_FONT = 'font-family="sans-serif" font-size="13"'


def inputs_for(model: clb.Model, batch: int = 1) -> list[Any]:
    rng = np.random.default_rng(0)
    return [random_array(rng, (it.shape[0] * batch, *it.shape[1:]), it.dtype) for it in model.inputs]


def latencies(models: Iterable[tuple[str, bytes]], rounds: int) -> dict[str, float]:
    print_header("model", "ours, ms", "XNNPACK, ms", "built-in, ms", "over XNNPACK", "over built-in")
    ratios: dict[str, dict[str, float]] = {"xnnpack": {}, "builtin": {}}
    for title, content in models:
        with clb.load(content) as model:
            inputs = inputs_for(model)
            for ours, theirs in zip(model(*inputs), peer(content, "reference", inputs)(), strict=True):
                assert_matches(ours, theirs, title)
            contenders = {"ours": partial(model, *inputs), "builtin": peer(content, "builtin", inputs)}
            times = time_beside_xnnpack(contenders, partial(peer, content, "xnnpack", inputs), rounds, 0.25)
        for name, by_model in ratios.items():
            by_model[title] = median_ratio(times["ours"], times[name])
        milliseconds = [f"{statistics.median(times[it]) * 1e3:#.3g}".rstrip(".") for it in ("ours", *ratios)]
        print_row(title, *milliseconds, *(f"{it[title]:.2f}" for it in ratios.values()))
    means = [f"**{statistics.geometric_mean(it.values()):.2f}**" for it in ratios.values()]
    print_row("**geometric mean**", "", "", "", *means)
    return ratios["xnnpack"]


def host_cost(path: Path, relays: bool) -> None:
    """CPU time of the thread that calls `invoke`. Python's share is what the driver's calls leave."""
    target = replace(engine_of(clb.default_context()).target, relays=relays)
    with clb.Context(target=target) as context:
        queue = context.queue  # From here on, every call goes through it.
        steps, commands = len(clb.load(path, context=context).plan()), []
        interpreter = clb.Interpreter(str(path), context=context)
        interpreter.allocate_tensors()
        with recording("enqueue_nd_range_kernel", commands), recording("enqueue_copy", commands):
            interpreter.invoke()
        clocks = []
        for _ in range(200):
            start = time.thread_time()
            interpreter.invoke()  # It keeps its arrays, which a relay that is enqueued again uses again.
            middle = time.thread_time()
            _events = [command() for command in commands]
            queue.finish()
            clocks.append((middle - start, time.thread_time() - middle))
    whole, driver = np.median(clocks, axis=0) / steps * 1e6
    print_row(path.stem, steps, len(commands), f"{whole - driver:.1f}", f"{whole:.1f}")


def recording(name: str, commands: list[Callable[[], object]]) -> Any:
    """While it is entered, each call of that pyopencl function is also added to `commands`."""
    function = getattr(cl, name)

    def record(*arguments: Any, **options: Any) -> object:
        commands.append(partial(function, *arguments, **options))
        return commands[-1]()

    return mock.patch.object(cl, name, record)


def batching(path: Path, rounds: int) -> None:
    with clb.load(path) as model:
        runs, memory = {}, {}
        for name, batch in (("one", 1), ("ten", 10)):
            runs[name] = partial(model, *inputs_for(model, batch))
            runs[name]()
            memory[name] = model.plan().activation_bytes
        times = time_in_blocks(runs, rounds, 0.25)
    print_row(
        path.stem, f"{median_ratio(times['ten'], times['one']):.2f}", f"{memory['ten'] / memory['one']:.2f}"
    )


def draw_chart(ratios: dict[str, float], path: Path) -> None:
    left, scale, height = 220, 360 / max(1.0, *ratios.values()), 26 * len(ratios) + 56
    shapes = ['<rect width="640" height="100%" fill="white"/>']
    shapes.append('<text x="12" y="20" font-weight="bold">Latency over XNNPACK (shorter is faster)</text>')
    for row, (name, ratio) in enumerate(ratios.items()):
        top, width = 34 + 26 * row, round(ratio * scale)
        shapes.append(f'<text x="{left - 8}" y="{top + 14}" text-anchor="end">{name}</text>')
        shapes.append(f'<rect x="{left}" y="{top}" width="{width}" height="19" fill="#2b6cb0"/>')
        shapes.append(
            f'<text x="{left + width - 5}" y="{top + 14}" text-anchor="end" fill="white">{ratio:.2f}</text>'
        )
    level = round(left + scale)
    shapes.append(f'<path d="M{level} 28V{height - 22}" stroke="#c53030" stroke-dasharray="4 3"/>')
    shapes.append(f'<text x="{level}" y="{height - 8}" text-anchor="middle" fill="#c53030">XNNPACK</text>')
    frame = f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{height}" {_FONT}>'
    path.write_text("\n".join([frame, *shapes, "</svg>\n"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", help="files, or names within --folder; only their latency is measured"
    )
    parser.add_argument("--generated", action="store_true", help="time networks with random weights instead")
    parser.add_argument("--folder", type=Path, default=ROOT.parent / "shared" / "models")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--chart", type=Path, help="write the ratios to XNNPACK as an SVG chart")
    options = parser.parse_args()

    def paths(names: Any) -> list[Path]:
        found = [Path(it) if Path(it).is_file() else options.folder / f"{it}.tflite" for it in names]
        if missing := [str(it) for it in found if not it.is_file()]:
            parser.error(f"not found: {', '.join(missing)}")
        return found

    with tempfile.TemporaryDirectory() as untuned:
        os.environ.setdefault("CLBACKEND_TUNING_DIR", untuned)
        print(describe(clb.default_context()))
        files = () if options.generated else paths(options.models or MODELS)
        models = generated() if options.generated else ((it.stem, it.read_bytes()) for it in files)
        ratios = latencies(models, options.rounds)
        if options.chart:
            draw_chart(ratios, options.chart)
        if options.models or options.generated:
            return
        print_header("host cost", "steps", "commands", "µs of Python a step", "µs with the driver's share")
        for relays in dict.fromkeys((engine_of(clb.default_context()).target.relays, False)):
            for path in paths(MODELS[:2]):
                host_cost(path, relays)
        print_header("batch 10 over batch 1", "time", "activation memory")
        for path in paths(BATCHED):
            batching(path, options.rounds)


if __name__ == "__main__":
    main()
