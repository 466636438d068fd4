"""Recurrent layers on GPUs, with the packed weights and the sums of the GPU convolutions.

In `groups` a work-group keeps a sequence through time. In `steps` each time step's products are
convolutions across the whole device, and further launches finish the step.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from clbackend.ir.sizes import example_of, fixed, is_free, reaches, typical
from clbackend.ir.values import FLOAT32, INT8, INT16, INT32, TensorType, Value, ceil_div, round_up
from clbackend.kernels.convolution import Convolution, gpu_operands
from clbackend.kernels.convolution.gpu_launches import is_supported, steps_of
from clbackend.kernels.convolution.gpu_operands import PANEL, QUAD, Scheme, blocks_of, scheme_for
from clbackend.kernels.copy import View
from clbackend.kernels.expression import Result
from clbackend.kernels.gpu.epilogue import corrected_formula
from clbackend.kernels.recurrence.task import Phase, Product, Recurrence
from clbackend.kernels.target import THREADS_PER_CORE, Target
from clbackend.kernels.variants import Preference, Selector, Settings, Variant, on_gpu
from clbackend.kernels.window import Window
from clbackend.kernels.work import Launch, Work

_GROUP_SIZES = (512, 256, 128, 64, 32)
_USUAL_LIMIT = 256  # Of a group. NVIDIA's driver reports it for any kernel, so only tuning tries more.
_MOST_SLICES = 8
# One core reads so many bytes of weights in the time of a launch: measured on an H200, estimated for a Mali.
_LAUNCH_BYTES, _MOBILE_LAUNCH_BYTES = 2**21, 2**19
_SEQUENCES_IN_A_TILE = 4  # A convolution reads its weights once for so many, or more.
_LEAST_CAPACITY = 128  # Of a recipe for a free number of time steps.


@dataclass(frozen=True)
class Team:
    """How a work-group sums a product. Each of its slices takes a part of the depth."""

    scheme: Scheme
    unrolled: int
    slices: int
    # The room in local memory is rounded up, so that layers share kernels.
    staged_bytes: int
    most_sums: int

    @property
    def filled_to(self) -> int:
        """The vector's length in local memory is a multiple of this."""
        return round_up(self.scheme.step, QUAD)


def _power_of_two_from(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _in_float32(target: Target) -> Target:
    """A state would pile up the rounding of halves."""
    return replace(target, use_fp16=False)


def _convolutions(task: Recurrence) -> dict[Product, Convolution]:
    """They multiply the vector as it is stored. The 8x8->8 form's projection has sums too wide for them."""
    found = {}
    for product in task.products:
        weights, x = task.inputs[product.weights], task.outputs[product.vector]
        if x.dtype == INT16:
            continue
        (rows, depth), accumulator = fixed(weights.shape), FLOAT32 if weights.dtype == FLOAT32 else INT32
        found[product] = Convolution(
            Value(TensorType((task.sequences, rows), accumulator)),
            Result(accumulator),
            x=Value(TensorType((task.sequences, depth), INT8)) if task.is_hybrid else x,
            weights=weights,
            filters=rows,
            accumulator=accumulator,
            batch=task.sequences,
            rows=Window(1, 1),
            columns=Window(1, 1),
            depth=depth,
        )
    return found


def _with_sums_apart(
    task: Recurrence, target: Target, convolutions: dict[Product, Convolution]
) -> Generator[Work, None, Recurrence]:
    """A copy that has, in place of those weights, what takes the zero point out of their sums."""
    task = replace(task, inputs=dict(task.inputs), outputs=dict(task.outputs), scalars=dict(task.scalars))
    for (name, _), convolution in convolutions.items():
        weights = View.of(task.inputs.pop(name)).reshape((convolution.filters, 1, convolution.depth))
        task.scalars[f"{name}_rows"] = convolution.filters
        if not convolution.is_float and (task.constants["asymmetric"] or not task.is_hybrid):
            formula, work = corrected_formula(convolution, target, 1, weights, np.zeros(1, int))
            task.inputs[f"{name}_corrections"] = formula.reads["corrections"]
            yield from work
    if task.outputs.pop("codes", None):
        task.outputs["grids"] = Value(TensorType((task.sequences, 4), FLOAT32))
    return task


def _team(convolution: Convolution, target: Target, workers: int) -> Team:
    target = _in_float32(target)
    scheme = scheme_for(convolution, target)
    steps, columns = steps_of(convolution, target, scheme)[1], blocks_of(convolution)
    unrolled = math.gcd(steps, 4)
    slices, most_slices = 1, min(workers // columns, steps // unrolled, _MOST_SLICES)
    while 2 * slices <= most_slices:
        slices *= 2
    staged_bytes = _power_of_two_from(max(convolution.depth * scheme.x.itemsize, 1024))
    most_sums = _power_of_two_from(QUAD * max(columns, workers))
    return Team(scheme, unrolled, slices, staged_bytes, most_sums)


def _useful_workers(task: Recurrence, target: Target, convolution: Convolution) -> int:
    """Slices shorten a step, at the price of more instructions. They pay while the device has room."""
    columns = _power_of_two_from(blocks_of(convolution))
    depth_bytes = convolution.depth * convolution.weights.dtype.itemsize
    slices = min(depth_bytes // (64 if target.has_fast_local_memory else 128), _MOST_SLICES)
    return columns * max(min(slices, int(target.threads) // (max(typical(task.sequences), 1) * columns)), 1)


def _group_settings(task: Recurrence, target: Target) -> list[Settings]:
    convolutions = _convolutions(task).values()
    if not all(is_supported(it, _in_float32(target)) for it in convolutions):
        return []

    def fits(workers: int) -> bool:
        teams = [_team(it, target, workers) for it in convolutions]
        staged = max((it.staged_bytes for it in teams), default=0)
        sums = max((4 * it.most_sums for it in teams), default=0)
        has_room = workers <= target.max_group_size and staged + sums <= target.local_memory
        return has_room and typical(task.most_times(target, workers)) > 0

    useful = max((_useful_workers(task, target, it) for it in convolutions), default=128)
    sizes = sorted(filter(fits, _GROUP_SIZES), key=lambda size: max(size - min(useful, _USUAL_LIMIT), 0))
    return [{"workers": size} for size in sizes]


def _emit_groups(task: Recurrence, target: Target, workers: int) -> Iterator[Work]:
    if not (most_times := task.most_times(target, workers)):  # A free batch may be far beyond the typical.
        yield from _emit_steps(task, target)
        return
    convolutions, teams = _convolutions(task), {}
    task = yield from _with_sums_apart(task, target, convolutions)
    for (name, _), convolution in convolutions.items():
        team = teams[name] = _team(convolution, target, workers)
        packed, packing = gpu_operands.pack(convolution, team.scheme, np.arange(1))
        yield from packing
        task.inputs[name] = packed["weights"]
        if convolution.filters % QUAD == 0 and (corrections := task.inputs.pop(f"{name}_corrections", None)):
            task.inputs[f"{name}_column_corrections"] = corrections
        task.scalars[f"{name}_rows"] = round_up(convolution.filters, QUAD)
        task.scalars[f"{name}_steps"] = ceil_div(convolution.depth, team.scheme.step)
        if target.steps_addresses:  # It is the same for both products, whose weights have one type.
            task.scalars["load_distance"] = PANEL * team.scheme.load_size
    task = replace(task, constants={**task.constants, "sharing": tuple(teams.items())})
    yield task.in_groups(target, most_times, workers)


def _step_of(task: Recurrence, convolutions: dict[Product, Convolution]) -> Iterator[Phase | Convolution]:
    """What is launched for each time step."""
    is_joined = any(product.vector == "state" for product in convolutions)
    for phase in task.phases:
        if phase.product in convolutions:
            convolution = convolutions[phase.product]
            if task.is_hybrid:
                yield Phase(f"{phase.product.vector}_grid", 1, convolution.depth)
                yield Phase(f"{phase.product.vector}_codes", convolution.depth)
            yield convolution
            yield Phase(phase.name, phase.count)
        elif not (phase.name.endswith("_codes") or (phase.can_join and is_joined)):
            yield phase


def _product_launches(convolution: Convolution, target: Target) -> Generator[Work, None, list[Launch]]:
    """Yields the work that prepares the weights, and returns the launches of a time step."""
    changing, launches = {convolution.x}, []
    for work in Selector(_in_float32(target)).carry_out(convolution):
        if changing.isdisjoint(work.reads):
            yield work
        else:
            assert isinstance(work, Launch)
            changing.update(work.writes)
            launches.append(work)
    return launches


def _capacity(steps: int) -> int:
    """The time steps that get launches. A free number beyond it gets another recipe, of the same kernels."""
    if not is_free(steps):
        return steps
    capacity = _power_of_two_from(max(example_of(steps), _LEAST_CAPACITY))
    return capacity if steps <= capacity else int(steps)  # The comparison leaves that condition.


def _emit_steps(task: Recurrence, target: Target) -> Iterator[Work]:
    convolutions = _convolutions(task)
    parts, products = list(_step_of(task, convolutions)), {}
    task = yield from _with_sums_apart(task, target, convolutions)
    for (name, vector), convolution in convolutions.items():
        products[convolution] = yield from _product_launches(convolution, target)
        task.inputs[f"{name}_products"] = convolution.y
        if "grids" in task.outputs:
            task.outputs[f"{vector}_codes"] = convolution.x
    sharing = tuple((product.weights, None) for product in convolutions)
    task = replace(task, constants={**task.constants, "sharing": sharing})
    yield from task.resumed(target)
    for time in range(_capacity(task.steps)):
        is_running = reaches(task.steps, time + 1)
        for part in parts:
            for it in task.spread(target, part, time) if isinstance(part, Phase) else products[part]:
                yield replace(it, items=it.items * is_running)


def _step_settings(task: Recurrence, target: Target) -> list[Settings]:
    return [{}] if _convolutions(task) else []


def preferences(task: Recurrence, target: Target) -> Sequence[Preference]:
    """Launches for each time step pay where a work-group would take longer to read the weights."""
    if not (target.is_gpu and (convolutions := _convolutions(task))):
        return []
    weights = sum(typical(it.weights.type.nbytes) for it in convolutions.values())
    cores = min(target.compute_units, ceil_div(target.threads, THREADS_PER_CORE))
    sequences, launches = typical(task.sequences), len(list(_step_of(task, convolutions)))
    in_groups = weights * ceil_div(sequences, cores)
    launch_bytes = _LAUNCH_BYTES if target.has_fast_local_memory else _MOBILE_LAUNCH_BYTES
    in_steps = weights * ceil_div(sequences, _SEQUENCES_IN_A_TILE) / cores + launches * launch_bytes
    return [Preference("steps", {})] if in_steps < in_groups else []


VARIANTS = (
    Variant("groups", _emit_groups, _group_settings, on_gpu),
    Variant("steps", _emit_steps, _step_settings, on_gpu),
)
