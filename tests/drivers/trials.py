"""The corpus, planned with each variant forced in turn.

As a program, `python -m tests.drivers.trials PROFILE` checks it on the device that CLBACKEND_DEVICE names.
"""

import sys
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.compiler.passes import optimize
from clbackend.compiler.schedule import Job, Schedule
from clbackend.compiler.selection import Selection, select_kernels
from clbackend.kernels.variants import FAMILIES, Selector
from clbackend.kernels.work import Launch
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.targets import target_for
from clbackend.runtime.render import render
from tests.drivers.corpus import CORPUS, case_of
from tests.support.devices import device_for
from tests.support.planning import run_schedule
from tests.support.reference import assert_matches

KERNELS_OF_A_BATCH = 12
# Changes to the device's own Target. Each profile runs only the plans that bring a kernel of their own.
PROFILES = {
    "generic": {"name": "generic", "dot_product": None},
    "mali": {"name": "mali", "dot_product": None, "steps_addresses": True},
    "gpu": {"name": "gpu", "dot_product": "khr"},  # Where the driver lacks it, its plain body runs.
    "small gpu": {
        "name": "gpu",
        "dot_product": None,
        "traces_pointers": True,
        "compute_units": 2,
        "max_group_size": 64,
        "local_memory": 16 * 1024,
        "max_allocation": 128 * 2**20,
        "shared_memory": False,
    },
    "cpu": {"name": "cpu", "dot_product": None, "vector_lanes": 8, "multiplies_from_memory": False},
    "cpu with vnni": {"name": "cpu", "dot_product": "vnni", "vector_lanes": 8},
    "cpu with avx-512": {"name": "cpu", "dot_product": "vnni", "vector_lanes": 16},
}


@dataclass
class Forcing(Selector):
    """Takes one variant wherever it applies."""

    forced: tuple = ()  # Family and variant.

    def tuned_choice(self, task):
        forced = (it for it in self.candidates(task) if (it.family, it.variant) == self.forced)
        return next(forced, None)


@dataclass
class Trial:
    case: str
    plan: Selection

    @property
    def kernels(self):
        return [step.action.kernel for step in self.plan.steps if isinstance(step.action, Launch)]

    @property
    def choices(self):
        return [step.choice for step in self.plan.steps if step.choice]


def trial(case, selector):
    return Trial(case, select_kernels(optimize(case_of(case).graph()), selector))


def trials(target, cases=CORPUS):
    """Each case as it is planned by default, and with each other variant of the families that it uses."""
    for case in cases:
        yield (default := trial(case, Selector(target)))
        tasks = [step.task for step in default.plan.steps if step.task]
        offered = {
            (it.family, it.variant): None for task in tasks for it in Selector(target).candidates(task)
        }
        for forced in offered:
            yield trial(case, Forcing(target, forced=forced))


@cache
def source_of(kernel, target):
    return render([kernel], target)


def profile_target(device, profile):
    target, changes = target_for(device), PROFILES[profile]
    largest_group = min(target.max_group_size, changes.get("max_group_size", target.max_group_size))
    preset = target_for(device, changes["name"])
    target = replace(
        target, **{it: getattr(preset, it) for it in ("sub_group", "shuffle", "opencl_c", "relays")}
    )
    return replace(target, **changes | {"max_group_size": largest_group})


@cache
def _trials_and_sources(device, profile):
    """Those that add to the portable kernels and to earlier profiles of their kind, and all these sources."""
    names, is_cpu = list(PROFILES), profile.startswith("cpu")
    earlier = [
        it for it in names[: names.index(profile)] if it == "generic" or it.startswith("cpu") == is_cpu
    ]
    seen = set(_trials_and_sources(device, earlier[-1])[1] if earlier else ())
    target, found = profile_target(device, profile), []
    for it in trials(target):
        news = {(it.case, source_of(kernel, target)) for kernel in it.kernels} - seen
        seen |= news
        found += [it] if news else []
    return found, seen


def trials_of(device, profile):
    return _trials_and_sources(device, profile)[0]


def run(context, selected):
    """(label, actual, expected) for every output. The trials share a program, and none can fall back."""
    plans = [it.plan for it in selected]
    schedule = Schedule(
        [Job(step.action) for plan in plans for step in plan.steps],
        [value for plan in plans for value in plan.schedule.inputs],
        [value for plan in plans for value in plan.schedule.outputs],
        {value: home for plan in plans for value, home in plan.schedule.views.items()},
    )
    engine = engine_of(context)
    outputs = run_schedule(
        engine,
        schedule,
        Selector(engine.target),
        [array for it in selected for array in case_of(it.case).arrays],
    )
    wanted = [
        (f"{it.case}, by {', '.join(dict.fromkeys(map(str, it.choices)))}:", expected)
        for it in selected
        for expected in case_of(it.case).expected
    ]
    return [(label, actual, expected) for actual, (label, expected) in zip(outputs, wanted, strict=True)]


def batches(selected):
    """Rusticl's time grows with the square of a program's kernels. A case's trials share many of them."""
    batch = []
    for _, of_one_case in groupby(selected, lambda it: it.case):
        batch += of_one_case
        if len({kernel for it in batch for kernel in it.kernels}) >= KERNELS_OF_A_BATCH:
            yield batch
            batch = []
    if batch:
        yield batch


def check(context, selected):
    failures = []
    # PoCL gains nothing from batches, and its LLVM 14 crashes on some of a Mali's.
    for batch in [selected] if context.device.needs_pocl_guards else batches(selected):
        for label, actual, expected in run(context, batch):
            try:
                assert_matches(actual, expected, label)
            except AssertionError as error:
                failures.append(str(error))
    assert selected
    assert not failures, "\n".join(failures)


def check_profile(device, profile):
    device = device_for(PROFILES[profile]["name"], device)
    with clb.Context(device, profile_target(device, profile)) as context:
        check(context, trials_of(device, profile))


def registered_variants():
    return {(family, variant.name) for family, variants in FAMILIES.items() for variant in variants}


if __name__ == "__main__":
    chosen = clb.default_context().device
    if chosen.platform == "rusticl":
        # Mesa 22 reports a limit of 32 for every kernel, yet runs larger groups. We want those run too.
        cl.Kernel.get_work_group_info = lambda *_: chosen.handle.max_work_group_size
    check_profile(chosen, sys.argv[1])
