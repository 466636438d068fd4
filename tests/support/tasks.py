"""Running family tasks directly, with every variant and setting that applies."""

from dataclasses import replace

import numpy as np

from clbackend.api.context import engine_of
from clbackend.compiler.schedule import Job, Schedule
from clbackend.kernels.variants import Selector, tuning_key
from tests.support.planning import run_schedule


def run_tasks(context, tasks, inputs, variant=None, **target_changes):
    """Each task's outputs. `inputs` maps values to arrays; `variant` is preferred wherever it applies."""
    selector = Selector(replace(engine_of(context).target, **target_changes))
    for task in tasks:
        for choice in selector.candidates(task):
            if choice.variant == variant:
                selector.tuned.setdefault(tuning_key(task), choice)
    assert variant is None or selector.tuned, f"no task reaches {variant}"
    return run_selected(context, tasks, inputs, selector)


def run_selected(context, tasks, inputs, selector):
    schedule = Schedule(
        [Job(task) for task in tasks], list(inputs), [it for task in tasks for it in task.writes]
    )
    arrays = [np.ascontiguousarray(it) for it in inputs.values()]
    return run_schedule(engine_of(context), schedule, selector, arrays)
