"""A run that reports bad data leaves the state as it found it. The host may hear of that only much later."""

from __future__ import annotations

from dataclasses import replace

from clbackend.compiler.passes.usage import Usage
from clbackend.compiler.schedule import Job, Schedule
from clbackend.ir.sizes import Length
from clbackend.ir.state import State
from clbackend.ir.values import INT32, UINT8, DType, TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import primitive
from clbackend.kernels.indexed.overwrite import Overwrite
from clbackend.kernels.work import Work


def roll_back_on_faults(schedule: Schedule) -> None:
    """Copy the state aside before the first job, and after the last take it back if a fault is set.

    Of a state that only changes in slices, as a cache does, only those are kept.
    """
    writers = Usage(schedule).writers
    states = [it for it in writers if isinstance(it, State) and it.size]
    if not states or not (faults := schedule.faults):
        return

    def start_of(value: Value, count: Length, dtype: DType) -> Value:
        view = Value(TensorType((count,), dtype))
        schedule.views[view] = value, 0
        return view

    before: list[Work] = []
    after: list[Work] = []
    refused, *flags = (start_of(fault, 1, INT32) for fault in faults)
    for flag in flags:
        either = Map(Value(refused.type), primitive("logic.connect", INT32, refused, flag, symbol="|"))
        after.append(either)
        refused = either.y
    for state in states:
        slices = {at: it for at in writers[state] if isinstance(it := schedule.jobs[at].work, Overwrite)}
        if len(slices) == len(writers[state]):
            for position, work in reversed(slices.items()):
                logged, undo = work.undoably(refused)
                schedule.jobs[position] = replace(schedule.jobs[position], work=logged)
                after.append(undo)
            continue
        word = UINT8 if state.type.nbytes % INT32.itemsize else INT32
        words = start_of(state, state.type.nbytes // word.itemsize, word)
        saved = Value(words.type)
        before.append(Copy(View.of(words), View.of(saved)))
        after.append(Map(words, primitive("logic.choose", word, refused, saved, words, wide=False)))
    schedule.jobs = [*map(Job, before), *schedule.jobs, *map(Job, after)]
