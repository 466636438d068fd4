"""From a schedule to a Compilation: choosing kernels that the driver can run, and uploading the weights."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from clbackend.compiler.guard import UNGUARDED, Guard, Order
from clbackend.compiler.joining import with_joined_launches
from clbackend.compiler.loans import all_loans, with_loans
from clbackend.compiler.recipe import Recipe, busy_cores
from clbackend.compiler.recipe_writer import RecipeWriter
from clbackend.compiler.schedule import Schedule
from clbackend.compiler.selection import Selection, Step, select_kernels
from clbackend.compiler.specialization import Infer, Specialization, specialize
from clbackend.errors import DeviceError
from clbackend.execution.executable import Compilation, Executable
from clbackend.execution.plan import Plan
from clbackend.execution.weights import WeightStore
from clbackend.ir.dimensions import Dimensions, Sizes
from clbackend.ir.outline import Outline
from clbackend.ir.sizes import Length, is_free
from clbackend.ir.values import CACHE_LINE, Value
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Selector
from clbackend.kernels.work import Kernel, Launch, Number, launch
from clbackend.runtime.opencl.building import BuildError
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.launches import BoundKernel
from clbackend.runtime.opencl.memory import Place
from clbackend.runtime.opencl.programs import Program

# Takes the weights while another process builds a relay, and gives their places on the device.
Meanwhile = Callable[[Sequence[Value]], Sequence[Place]]


class Built(NamedTuple):
    selection: Selection
    program: Program
    recipe: Recipe
    weights: Sequence[Value]
    uploaded: Sequence[Place] = ()  # Of those, if they were packed during the build.

    def compilation(
        self, weights: WeightStore, guard: Guard = UNGUARDED, outputs: Sequence[int] = ()
    ) -> Compilation:
        places = self.uploaded or weights.constants(self.weights)
        return Compilation(guard, self.recipe, self.program, places, tuple(outputs))


class Inspection(NamedTuple):
    """One call, for tools that look at tasks."""

    executable: Executable
    plan: Plan
    selection: Selection
    sizes: Sizes


class Compiled(NamedTuple):
    """A compilation, and what tools want to know of its making."""

    compilation: Compilation
    selection: Selection
    dimensions: Dimensions

    def inspection(self, executable: Executable, call: Order) -> Inspection:
        lengths = self.compilation.guard.lengths_for(call.numbers)
        assert lengths is not None
        sizes = Sizes(self.dimensions.atoms, dict(lengths))
        return Inspection(executable, executable.plan(lengths), self.selection, sizes)


def compile_order(
    order: Order, infer: Infer, build_graph: Callable[..., Built], weights: WeightStore
) -> Compiled | Outline:
    """`build_graph` takes the graph, and then the free number of cores if the order has one."""

    def finish(made_for: Specialization) -> Compiled:
        cores = [made_for.dimensions.free(count, count, at_least=1) for count in order.cores]
        built = build_graph(made_for.graph, *cores)
        # Only now are all conditions known.
        guard = Guard.of(order, [*made_for.pattern, cores], made_for.dimensions)
        compilation = built.compilation(weights, guard, made_for.graph.output_indices)
        return Compiled(compilation, built.selection, made_for.dimensions)

    return specialize(order, infer, finish)


def build(
    engine: Engine,
    schedule: Schedule,
    selector: Selector,
    loans: Sequence[Value] = (),
    joins: bool = False,
    meanwhile: Meanwhile | None = None,
    cores: Length | None = None,
) -> Built:
    """`loans` are the inputs, outputs and faults to use where the caller has them. Each must own its memory.

    By default a relay borrows the large ones, and a list of launches all that it can.
    With `joins`, a GPU takes small independent launches as one, which costs kernels of their own.
    """
    if selector.target.relays and (
        built := _build_relay(engine, schedule, selector, loans, meanwhile, cores)
    ):
        return built
    selection, program = build_kernels(engine, schedule, selector, joins, cores)
    writer = RecipeWriter(selection, loans or all_loans(schedule))
    return Built(selection, program, writer.recipe(is_relayed=False), writer.weights)


def executable_of(
    engine: Engine, schedule: Schedule, selector: Selector, weights: WeightStore | None = None
) -> tuple[Executable, Selection]:
    """For a schedule that is no function's."""
    built = build(engine, schedule, selector)
    return Executable(engine, built.compilation(weights or WeightStore(engine))), built.selection


def relay_kernel(members: tuple[Kernel, ...], has_team: bool = True) -> Kernel:
    """Without the code for a team of workers, a small one builds in three quarters of the time."""
    addresses = dict.fromkeys(("script_address", "addresses_address", "counters_address"), np.int64(0))
    scalars: dict[str, Number] = {**addresses, "first_step": 0, "end_step": 0, "workers": 0}
    return launch(
        "lib/relay",
        1,
        reads={},
        writes={},
        scalars=scalars,
        group=1,
        members=members,
        has_team=has_team,
        counter_words=CACHE_LINE // 4,
    ).kernel


def _build_relay(
    engine: Engine,
    schedule: Schedule,
    selector: Selector,
    loans: Sequence[Value],
    meanwhile: Meanwhile | None,
    cores: Length | None,
) -> Built | None:
    if not loans:
        schedule, loans = with_loans(schedule)
    selection = select_kernels(schedule, selector, cores)
    if not selection.launches:
        return None
    cause: object = next(
        (f"{it.template} has work-groups" for it in selection.kernels if (it.group or 1) > 1), None
    )
    if cause is None:
        writer = RecipeWriter(selection, loans)
        relay = [relay_kernel(selection.kernels, is_free(writer.work) or busy_cores(int(writer.work)) > 1)]
        engine.programs.begin(relay, selector.target)
        recipe = writer.recipe(is_relayed=True)
        uploaded = meanwhile(writer.weights) if meanwhile else ()
        try:
            program = engine.programs.get(relay, selector.target)
            return Built(selection, program, recipe, writer.weights, uploaded)
        except BuildError as error:
            _check_custom_kernels(engine, selection)
            cause, selector.has_fallen_back = error, True
    warnings.warn(f"kernels are launched one by one, not as a relay: {cause}", RuntimeWarning, stacklevel=2)
    return None


def build_kernels(
    engine: Engine,
    schedule: Schedule,
    selector: Selector,
    joins: bool = False,
    cores: Length | None = None,
) -> tuple[Selection, Program]:
    """Choose the kernels, and build them all as one program. Chooses again without any that fails."""
    while True:
        selection = select_kernels(schedule, selector, cores)
        selection = with_joined_launches(selection) if joins else selection
        steps = [(step.action.kernel, step) for step in selection.steps if isinstance(step.action, Launch)]
        try:
            program = engine.programs.get(selection.kernels, selector.target)
        except BuildError as error:
            _check_custom_kernels(engine, selection)
            selector.has_fallen_back = True
            broken = _unbuildable(engine, list(selection.kernels), selector.target)
            if not broken:
                raise
            if cause := next((broken[it] for it, step in steps if it in broken and step.members), None):
                # If a member is at fault, the next round finds it.
                warnings.warn(
                    f"a joined kernel falls back to its members: {cause}", RuntimeWarning, stacklevel=2
                )
                joins = False
                continue
            for kernel, step in steps:
                if kernel in broken:
                    _give_up_variant(step, selector, broken[kernel], error)
            continue
        grouped = ((number, kernel) for number, kernel in enumerate(selection.kernels) if kernel.group)
        oversized = {kernel for number, kernel in grouped if not BoundKernel(engine, program, number).fits}
        if not oversized:
            return selection, program
        for step in (step for kernel, step in steps if kernel in oversized):
            if step.task is None or step.choice is None or step.choice.is_portable:
                raise DeviceError(
                    f"{engine.device.name} cannot run the work-groups of {', '.join(step.labels)}"
                )
            selector.reject(step.task, step.choice)


def _check_custom_kernels(engine: Engine, selection: Selection) -> None:
    """After a failed build. Each is built alone, and so that the compiler's message has the user's lines."""
    parts = (part for step in selection.steps for part in step.parts)
    labels = {part.action.kernel: part.labels for part in parts if isinstance(part.action, Launch)}
    for kernel in (it for it in labels if it.template == "lib/custom"):
        constants: dict[str, Any] = dict(kernel.constants)
        constants["code"] = replace(constants["code"], text=constants["code"].with_lines)
        try:
            engine.programs.get([replace(kernel, constants=tuple(constants.items()))], selection.target)
        except BuildError as error:
            at_lines = "\n".join(re.findall(r".*:\d+:\d+: .*", str(error)))
            names = ", ".join(labels[kernel])
            raise DeviceError(f"the template of {names} has a fault:\n{at_lines or error}") from None


def _give_up_variant(step: Step, selector: Selector, cause: BuildError, error: BuildError) -> None:
    if step.task is None or step.choice is None or step.choice.is_portable:
        raise error
    warnings.warn(f"{step.choice} falls back to the portable kernel: {cause}", RuntimeWarning, stacklevel=2)
    for choice in list(selector.candidates(step.task)):
        if not choice.is_portable:
            selector.reject(step.task, choice)


def _unbuildable(engine: Engine, kernels: list[Kernel], target: Target) -> dict[Kernel, BuildError]:
    try:
        engine.programs.get(kernels, target)
    except BuildError as error:
        if len(kernels) == 1:
            return {kernels[0]: error}
        half = len(kernels) // 2
        return _unbuildable(engine, kernels[:half], target) | _unbuildable(engine, kernels[half:], target)
    return {}
