"""`doctor --bench`: the same few jobs on every device, checked against NumPy and timed."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.cli.output import in_time
from clbackend.cli.tour import plain, small_model
from clbackend.cli.tour.transformer import Encoder
from clbackend.ir.values import Array, ceil_div
from clbackend.tolerance import mismatch

_SECONDS_FOR_EACH = 0.5
_LEAST_RUNS = 3
_QUANT = clb.Quant(1 / 128, -3)


class Job(NamedTuple):
    name: str
    run: Callable[[], Any]
    expected: Array
    amount: int  # Of bytes read and written, or of multiply-adds.
    unit: str


def measure(selector: str, target: str | None) -> dict[str, Any]:
    with clb.Context(selector, target) as context:
        return {"target": context.target, "rows": [_row(job, context) for job in _jobs(context)]}


def table(devices: Sequence[dict[str, Any]]) -> str:
    """In Markdown, with a column for each device's "bench"."""

    def heading(device: dict[str, Any]) -> str:
        kernels = f", {device['bench']['target']} kernels" if device["bench"]["rows"] else ""
        return f"{device['kind'].upper()}: {device['name']}{kernels}"

    def cell(device: dict[str, Any], name: str) -> str:
        if not (row := next((it for it in device["bench"]["rows"] if it["name"] == name), None)):
            return "failed"
        speed = f"{in_time(row['seconds'])}, {row['amount'] / row['seconds'] / 1e9:.1f} G{row['unit']}/s"
        return speed if row["is_exact"] else f"WRONG ({speed})"

    names = dict.fromkeys(row["name"] for it in devices for row in it["bench"]["rows"])
    rows = [["Median time; int8 unless stated", *map(heading, devices)]]
    rows += [[name, *(cell(it, name) for it in devices)] for name in names]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
    errors = [f"\n{it['name']}: {it['bench']['error']}" for it in devices if it["bench"].get("error")]
    return "\n".join(lines + errors)


def _row(job: Job, context: clb.Context) -> dict[str, Any]:
    def is_right(result: Any) -> bool:
        return mismatch(np.asarray(result), job.expected) is None

    is_exact = is_right(job.run())
    times: list[float] = []
    while len(times) < _LEAST_RUNS or sum(times) < _SECONDS_FOR_EACH:
        start = time.perf_counter()
        result = job.run()
        context.finish()
        times.append(time.perf_counter() - start)
    is_exact &= is_right(result)
    seconds = statistics.median(times)
    return {
        "name": job.name,
        "seconds": seconds,
        "amount": job.amount,
        "unit": job.unit,
        "is_exact": is_exact,
    }


def _jobs(context: clb.Context) -> Iterator[Job]:
    random = np.random.default_rng(0)

    def seeded(*shape: int) -> tuple[Array, clb.Tensor]:
        array = random.integers(-127, 128, shape, np.int8)
        return array, clb.tensor(array, _QUANT, context=context)

    # Larger than a board's caches.
    (a, on_device), (b, other) = (seeded(8, 112, 112, 64) for _ in range(2))
    size, (_, spare) = a.nbytes, seeded(*a.shape)

    def copy() -> clb.Tensor:
        engine_of(context).copy_as_call(spare._place, on_device._place, size)
        return spare

    yield Job("copy, 6.4 MB", copy, a, 2 * size, "B")
    planes = a.transpose(0, 3, 1, 2)
    yield Job("transpose, to NCHW", lambda: clb.transpose(on_device, (0, 3, 1, 2)), planes, 2 * size, "B")
    joined = a.reshape(2, 2, 2, 112, 112, 64).transpose(2, 3, 0, 4, 1, 5).reshape(2, 224, 224, 64)
    yield Job(
        "batch_to_space_nd, 2x2", lambda: clb.batch_to_space_nd(on_device, (2, 2)), joined, 2 * size, "B"
    )
    product = plain.mul(a, b, _QUANT)
    yield Job("mul, same shape", lambda: clb.mul(on_device, other, out_quant=_QUANT), product, 3 * size, "B")

    (image, small), (taps, _) = seeded(1, 64, 64, 64), seeded(32, 4, 4, 64)
    weights = clb.tensor(taps, clb.Quant(2**-11), context=context)
    yield Job(
        "transpose_conv, 64x64x64 to 128x128x32",
        lambda: clb.transpose_conv(small, weights, stride=2, out_quant=_QUANT),
        plain.requantize(plain.upscale(plain.centered(image, _QUANT), taps), 2**-11, _QUANT),
        64 * 64 * taps.size,
        "MAC",
    )

    (picture, _), layers = seeded(1, 224, 224, 3), small_model.mobilenet()
    model = clb.load(small_model.build(picture.shape, _QUANT, layers), context=context)
    side, products = 224, 0
    for layer in layers:
        side = ceil_div(side, layer.stride)
        products += side * side * layer.weights.size
    expected = small_model.evaluate(picture, _QUANT, layers)
    yield Job(
        "MobileNet v1, 224x224, arrays in and out", lambda: model(picture)[0], expected, products, "MAC"
    )

    tokens = random.standard_normal((1, 128, 384), np.float32)
    encoder = Encoder(tokens, layers=6, heads=12)  # MiniLM's sizes.
    transformer = clb.load(encoder.file, context=context)
    yield Job(
        "transformer, float32, 6x384, 128 tokens",
        lambda: transformer(tokens)[0],
        encoder.expected,
        encoder.multiply_adds,
        "MAC",
    )
