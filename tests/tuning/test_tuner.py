"""The search, on a family made for it, with a clock that the test sets."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pytest

from clbackend.api.context import engine_of
from clbackend.ir.values import INT8, TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.variants import FAMILIES, Selector, Task, Variant
from clbackend.tuning import tuner
from clbackend.tuning.trial import Trial, agree
from tests.conftest import context_for


@dataclass(frozen=True, eq=False)
class Duplicate(Task):
    family = "duplicate"
    signature = "of a vector"
    x: Value
    y: Value
    reads = property(lambda self: [self.x])
    writes = property(lambda self: [self.y])


def whole(task, target):
    return [Copy(View.of(task.x), View.of(task.y))]


def all_but_the_last(task, target):
    return [Copy(*(replace(View.of(it), shape=(it.size - 1,)) for it in (task.x, task.y)))]


def oversized(task, target):
    (copy,), selector = whole(task, target), Selector(target)
    (launch,) = selector.emit(copy, selector.choose(copy))
    return [replace(launch, kernel=replace(launch.kernel, group=2**20))]


@pytest.fixture
def search(monkeypatch):
    """Takes each variant's name, with its emitter and its time or times, the default first."""

    def run(deadline=math.inf, **variants):
        class SetClock(Trial):
            def __init__(self, engine, target, task, choices, sizes):
                super().__init__(engine, target, task, choices, sizes)
                self.clocks, self.round = [np.atleast_1d(variants[it.variant][1]) for it in choices], 0

            def time(self):
                assert (super().time() > 0).all()
                self.round += 1
                return np.array([it[self.round % it.size] for it in self.clocks], float)

        family = tuple(Variant(name, emit) for name, (emit, _) in variants.items())
        monkeypatch.setitem(FAMILIES, Duplicate.family, family)
        monkeypatch.setattr(tuner, "Trial", SetClock)
        engine = engine_of(context_for("generic"))
        task = Duplicate(*(Value(TensorType((101,), INT8)) for _ in "xy"))
        return tuner.search(engine, engine.target, task, deadline)

    return run


def test_a_trial_warms_each_choice_and_times_the_default_last(monkeypatch):
    monkeypatch.setitem(FAMILIES, Duplicate.family, (Variant("default", whole), Variant("other", whole)))
    engine, task = (
        engine_of(context_for("generic")),
        Duplicate(*(Value(TensorType((9,), INT8)) for _ in "xy")),
    )
    trial = Trial(engine, engine.target, task, list(Selector(engine.target).candidates(task)))
    writers = [it for it in trial.selection.steps if not it.task and task.y in it.action.writes]
    assert [it.labels for it in writers] == [(), ("1",), (), ("0",)]


def test_the_fastest_right_candidate_wins(search):
    outcome = search(default=(whole, 10), wrong=(all_but_the_last, 1), good=(whole, 8), best=(whole, 5))
    assert (outcome.winner.variant, outcome.default_seconds, outcome.seconds) == ("best", 10, 5)
    assert [it.variant for it in outcome.wrong] == ["wrong"]


@pytest.mark.parametrize("times", [9.8, [5, 5, 12]], ids=["slight", "unsteady"])
def test_a_winner_needs_a_clear_margin(search, times):
    outcome = search(default=(whole, 10), other=(whole, times))
    assert outcome.winner is None and outcome.compared == 1


def test_a_candidate_that_cannot_run_spoils_no_other(search):
    outcome = search(default=(whole, 10), large=(oversized, 1), good=(whole, 8))
    assert outcome.winner.variant == "good"
    assert [it.variant for it in outcome.failed] == ["large"]


def test_the_default_is_the_first_that_runs(search):
    outcome = search(large=(oversized, 1), default=(whole, 10), good=(whole, 8))
    assert (outcome.default.variant, outcome.winner.variant) == ("default", "good")


def test_nothing_is_tried_after_the_deadline(search):
    outcome = search(deadline=0, default=(whole, 10), good=(whole, 1))
    assert not outcome.is_complete and outcome.winner is None


def test_agreement():
    floats = np.float32([100, 0, np.nan, np.inf])
    assert agree(floats + np.float32(0.009), floats)
    assert not agree(floats + np.float32(0.011), floats)
    assert not agree(np.float32([100, np.nan, np.nan, np.inf]), floats)
    assert not agree(np.int32([2**30 + 1]), np.int32([2**30]))
