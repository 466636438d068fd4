"""Building a plan's kernels, and falling back where the driver cannot run the chosen ones."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

from clbackend.compiler.recipe import Plan, Step, make_plan
from clbackend.compiler.schedule import Schedule
from clbackend.errors import DeviceError
from clbackend.ir.values import Value
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Selector
from clbackend.kernels.work import Kernel, Launch
from clbackend.runtime.opencl.building import BuildError
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.launches import BoundLaunch


def compile_schedule(
    engine: Engine, schedule: Schedule, selector: Selector, borrowed: Sequence[Value]
) -> tuple[Plan, dict[Launch, BoundLaunch]]:
    """Plan, and build all the kernels as one program. Plans again without any choice that fails."""
    while True:
        plan = make_plan(schedule, selector, borrowed)
        steps = {step.action: step for step in plan.steps if isinstance(step.action, Launch)}
        if not steps:
            return plan, {}
        try:
            program = engine.programs.get([launch.kernel for launch in steps], selector.target)
        except BuildError as error:
            broken = _unbuildable(engine, list(dict.fromkeys(it.kernel for it in steps)), selector.target)
            if not broken:
                raise
            for launch, step in steps.items():
                if launch.kernel in broken:
                    _give_up_variant(step, selector, broken[launch.kernel], error)
            continue
        bound = {launch: BoundLaunch(engine, program, launch) for launch in steps}
        oversized = [step for launch, step in steps.items() if not bound[launch].fits]
        if not oversized:
            return plan, bound
        for step in oversized:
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
