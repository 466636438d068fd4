"""Searching for the fastest way to carry out each of a model's tasks."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from clbackend.compiler.schedule import Job, Schedule
from clbackend.errors import Error
from clbackend.execution.building import Inspection, build_kernels
from clbackend.ir.dimensions import STATIC, Sizes
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Choice, Selector, Task, tuning_key
from clbackend.runtime.opencl.engine import Engine
from clbackend.tuning.profile import profile
from clbackend.tuning.trial import Trial

_CHOICES_PER_PROGRAM = 6
_LEAST_ROUNDS, _MOST_ROUNDS, _SECONDS_PER_TIMING = 7, 60, 0.15
# A winner takes at most this share of the default's time, in three rounds out of four.
_MARGIN = 0.96


@dataclass
class Outcome:
    """What the search for one task found."""

    default: Choice
    winner: Choice | None = None
    default_seconds: float = 0.0
    ratio: float = 1.0  # The winner's time over the default's.
    compared: int = 0
    wrong: list[Choice] = field(default_factory=list)  # Their results differ from the default's.
    failed: list[Choice] = field(default_factory=list)  # The driver could not build or run them.
    is_complete: bool = True  # False where time ran out first.

    @property
    def seconds(self) -> float:
        return self.default_seconds * self.ratio


def tasks_by_cost(call: Inspection, target: Target) -> list[Task]:
    """The distinct tasks that have a choice of kernels, those that take most of the model's time first."""
    by_labels: dict[tuple[str, ...], float] = defaultdict(float)
    costs: dict[Task, float] = defaultdict(float)
    for timing in profile(call, rounds=5):
        share = timing.seconds / len(timing.step.parts)
        for step in timing.step.parts:
            by_labels[step.labels] += share
            if step.task is not None:
                costs[step.task] += share
    for job in call.selection.schedule.jobs:
        # A task whose variant hands all its work to other tasks has no launch of its own.
        if isinstance(job.work, Task) and any(value.size for value in job.work.writes):
            costs.setdefault(job.work, by_labels[job.labels])

    alike: dict[str, list[Task]] = defaultdict(list)
    for task in costs:
        alike[tuning_key(task)].append(task)
    ranked = sorted(alike.values(), key=lambda tasks: -sum(costs[it] for it in tasks))
    return [tasks[0] for tasks in ranked if len(set(Selector(target).candidates(tasks[0]))) > 1]


def search(engine: Engine, target: Target, task: Task, deadline: float, sizes: Sizes = STATIC) -> Outcome:
    """Try the task's candidates. No program is begun after `deadline`, on the clock of `time.monotonic`."""
    selector = Selector(target)
    build_kernels(engine, Schedule([Job(task)], (), ()), selector)  # Rejects defaults that cannot run.
    default = next(choice for choice, is_in_use in selector.choices(task) if sizes(is_in_use))
    others = [it for it in dict.fromkeys(selector.candidates(task)) if it != default]
    outcome, trial_of = Outcome(default), partial(Trial, engine, target, task, sizes=sizes)
    for start in range(0, len(others), _CHOICES_PER_PROGRAM):
        if time.monotonic() >= deadline:
            outcome.is_complete = False
            break
        batch = others[start : start + _CHOICES_PER_PROGRAM]
        for choices, trial in _trials(trial_of, batch, outcome):
            if challenger := _most_promising(trial, choices, outcome):
                _judge(trial_of([default, challenger]), challenger, outcome)
    return outcome


def _trials(
    trial_of: Callable[[Sequence[Choice]], Trial], batch: Sequence[Choice], outcome: Outcome
) -> Iterator[tuple[Sequence[Choice], Trial]]:
    """One trial for the batch, or, where the driver refuses that, trials for the parts that it accepts."""
    choices = [outcome.default, *batch]
    try:
        trial = trial_of(choices)
    except Error:
        if len(batch) == 1:
            outcome.failed += batch
            return
        for part in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
            yield from _trials(trial_of, part, outcome)
    else:
        yield choices, trial


def _most_promising(trial: Trial, choices: Sequence[Choice], outcome: Outcome) -> Choice | None:
    outcome.compared += len(choices) - 1
    outcome.wrong += [choice for choice, agrees in zip(choices, trial.agrees, strict=True) if not agrees]
    # Ratios within a round cancel whatever slows the whole device for a while: heat, or another process.
    times = _rounds(trial)
    outcome.default_seconds = float(np.median(times[:, 0]))
    ratios = np.where(trial.agrees, np.median(times / times[:, :1], axis=0), np.inf)
    best = int(ratios.argmin())
    return choices[best] if ratios[best] < min(_MARGIN, outcome.ratio) else None


def _judge(duel: Trial, challenger: Choice, outcome: Outcome) -> None:
    """The best of several is partly the luckiest, in its rounds and its neighbours, so it must win alone."""
    times = _rounds(duel)
    median, upper_quartile = np.percentile(times[:, 1] / times[:, 0], [50, 75])
    if upper_quartile <= _MARGIN and median < outcome.ratio:
        outcome.winner, outcome.ratio = challenger, float(median)


def _rounds(trial: Trial) -> NDArray[np.float64]:
    """Seconds, by round and choice."""
    end = time.monotonic() + _SECONDS_PER_TIMING
    rounds = [trial.time() for _ in range(_LEAST_ROUNDS)]
    while len(rounds) < _MOST_ROUNDS and time.monotonic() < end:
        rounds.append(trial.time())
    return np.array(rounds)
