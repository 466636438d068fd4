"""Where an executable's time goes."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from clbackend.compiler.selection import Step
from clbackend.execution.building import Inspection
from clbackend.ir.values import Array, DType, Shape, TensorType
from clbackend.kernels.work import Launch


@dataclass(frozen=True)
class Timing:
    step: Step
    start: float  # Seconds after the first launch began.
    seconds: float
    multiply_adds: int
    nbytes: int  # Of the tensors that it reads and writes, each counted once.
    outputs: tuple[TensorType, ...]  # With the plan's lengths.


def profile(call: Inspection, rounds: int) -> list[Timing]:
    """Each launch's median over `rounds` runs on seeded inputs, laid out with the median gaps between."""
    executable, plan, selection, sizes = call
    steps = [step for step in selection.steps_at(sizes) if isinstance(step.action, Launch)]
    if not steps:
        return []
    random = np.random.default_rng(0)
    inputs = [seeded_array(sizes.shape(it.shape), it.dtype, random) for it in selection.schedule.inputs]
    clocks = [list(executable.time_launches(plan, inputs).values()) for _ in range(rounds)]
    edges = np.array(clocks, np.int64).reshape(rounds, -1)  # Start, end, start, end...
    intervals = np.median(np.diff(edges).clip(0), axis=0) * 1e-9
    starts, seconds = np.append(0, intervals.cumsum())[::2].tolist(), intervals[::2].tolist()
    # A task's earlier launches only prepare for its last.
    last_steps = {step.task: step for step in steps}
    return [
        Timing(
            step,
            start,
            length,
            plan.parts * sizes(step.task.multiply_adds) if step.task and last_steps[step.task] is step else 0,
            plan.parts * sizes(step.bytes_moved),
            tuple(replace(it.type, shape=sizes.shape(it.shape)) for it in step.action.writes),
        )
        for step, start, length in zip(steps, starts, seconds, strict=True)
    ]


def seeded_array(shape: Shape, dtype: DType, random: np.random.Generator) -> Array:
    """Quantized types over their whole range; wider integers, which may be indices, stay 0 or 1."""
    if dtype.kind == "f":
        return np.asarray(random.uniform(-1, 1, shape), dtype)
    if dtype.kind in "iu" and dtype.itemsize <= 2:
        return np.asarray(random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True))
    return np.asarray(random.integers(0, 2, shape), dtype)
