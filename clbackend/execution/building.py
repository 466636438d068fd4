"""Building a recipe's kernels, and falling back where the driver cannot run the chosen ones."""

from __future__ import annotations

import warnings
from collections.abc import Collection

from clbackend.compiler.joining import with_joined_launches
from clbackend.compiler.recipe import Recipe, Step, make_recipe
from clbackend.compiler.schedule import Schedule
from clbackend.errors import DeviceError
from clbackend.ir.values import Value
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Selector
from clbackend.kernels.work import Kernel, Launch
from clbackend.runtime.opencl.building import BuildError
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.launches import BoundKernel
from clbackend.runtime.opencl.programs import Program


def build_recipe(
    engine: Engine,
    schedule: Schedule,
    selector: Selector,
    borrowed: Collection[Value] = (),
    joins: bool = False,
) -> tuple[Recipe, Program]:
    """Choose the kernels, and build them all as one program. Chooses again without any that fails."""
    while True:
        recipe = make_recipe(schedule, selector, borrowed)
        recipe = with_joined_launches(recipe) if joins else recipe
        steps = [(step.action.kernel, step) for step in recipe.steps if isinstance(step.action, Launch)]
        try:
            program = engine.programs.get(recipe.kernels, selector.target)
        except BuildError as error:
            broken = _unbuildable(engine, list(recipe.kernels), selector.target)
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
        oversized = {it for it in recipe.kernels if it.group and not BoundKernel(engine, program, it).fits}
        if not oversized:
            return recipe, program
        for step in (step for kernel, step in steps if kernel in oversized):
            if step.task is None or step.choice is None or step.choice.is_portable:
                raise DeviceError(
                    f"{engine.device.name} cannot run the work-groups of {', '.join(step.labels)}"
                )
            selector.reject(step.task, step.choice)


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
