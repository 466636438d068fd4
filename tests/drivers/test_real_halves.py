"""The GPU kernels in real half precision, which of the drivers here only Intel's runtime has.

As a program, this file checks them on the device that CLBACKEND_DEVICE names.
"""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.compiler.passes import optimize
from clbackend.kernels.variants import Selector
from clbackend.tolerance import relative_error
from tests.drivers.children import run_module
from tests.drivers.filters import FLOAT, POINT, SAME, STRIDED, UPSCALED, layer
from tests.drivers.test_other_drivers import INTEL, on_x86
from tests.support import half_models
from tests.support.onnx_models import oracle
from tests.support.planning import graph_of, run_schedule
from tests.support.reference import run_reference
from tests.support.tasks import run_tasks


@pytest.mark.drivers
@on_x86
def test_half_kernels_come_close_to_float32():
    run_module("drivers.test_real_halves", **INTEL)


def check(context, variant):
    """With 32 filters or more, the input is converted beforehand."""
    layers = [
        layer(FLOAT, POINT, POINT, 36, 48, batch=70),
        layer(FLOAT, SAME, STRIDED, 32, 3),
        layer(FLOAT, UPSCALED, UPSCALED, 33, 14, transposed=True),
        layer(FLOAT, SAME, SAME, 17, 16),
        layer(FLOAT, SAME, STRIDED, 12),
    ]
    inputs = {value: array for it in layers for value, array in it.inputs.items()}
    results = run_tasks(context, [it.task for it in layers], inputs, variant, use_fp16=True)
    for it, actual in zip(layers, results, strict=True):
        error = relative_error(actual, it.expected)
        assert 2**-15 < error < 2**-8, (it.task.signature, error)


@dataclass
class Preferring(Selector):
    """Takes the first of some variants that applies, also for the tasks that other variants emit."""

    variants: tuple[str, ...] = ()

    def tuned_choice(self, task):
        choices = [it for it in self.candidates(task) if it.variant in self.variants]
        return min(choices, key=lambda it: self.variants.index(it.variant), default=None)


def on_onnx_runtime(content, arrays):
    session = oracle(content)
    return session.run(None, {port.name: it for port, it in zip(session.get_inputs(), arrays, strict=True)})


def check_model(context, content, *variants, reference=run_reference):
    engine, graph, rng = engine_of(context), graph_of(content), np.random.default_rng(0)
    selector = Preferring(replace(engine.target, use_fp16=True), variants=variants)
    arrays = [
        rng.standard_normal(it.shape, it.dtype) if it.dtype.kind == "f" else np.full(it.shape, 30, it.dtype)
        for it in graph.inputs
    ]
    if variants:
        results = run_schedule(engine, optimize(graph, selector.target), selector, arrays)
    else:
        results = clb.load(content, context=context, precision="fp16")(*arrays)
    errors = [relative_error(*pair) for pair in zip(results, reference(content, arrays), strict=True)]
    assert 2**-15 < max(errors) < 2**-7, (variants, errors)


if __name__ == "__main__":
    on_gpu = clb.Context(target="gpu")
    for name in ("register_tiles", "local_tiles"):
        check(on_gpu, name)
    for model in (half_models.vision(), half_models.encoder(), half_models.decoder()):
        check_model(on_gpu, model)
        check_model(on_gpu, model, "portable", "apart")
    check_model(on_gpu, half_models.encoder(), "tiles", "local_tiles", "vectors")
    for variants in (("register_tiles",), ("sliced",), ("local_tiles",), ("portable", "apart")):
        check_model(on_gpu, half_models.blockwise(), *variants, reference=on_onnx_runtime)
    check_model(on_gpu, half_models.blockwise_at_the_limit(), reference=on_onnx_runtime)
    check_model(on_gpu, half_models.with_outliers())
    check_model(on_gpu, half_models.with_masks())
    check_model(on_gpu, half_models.with_masks(), "apart", "gpu_panels")
