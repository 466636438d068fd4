"""What no kernels could go below, for a report to compare with."""

from clbackend.ir.dtypes import bits_of, kind_of
from clbackend.kernels.indexed.gather import GatherRows


def fewest_instructions(task, target):
    """One does a multiply-add of floats, two of halves, or four of bytes that lie side by side."""
    operands, count = getattr(task, "sources", task.reads), task.multiply_adds
    if task.family == "recurrence":  # Its cell, its tables and its searches for a grid are no products.
        operands = [task.inputs[it.weights] for it in task.products]
        count = sum(it.size for it in operands) * task.sequences * task.steps
    bits = {bits_of(it.dtype) for it in operands if kind_of(it.dtype) in "iu" and it.size > 1}
    if task.family == "depthwise" or 16 in bits:
        return count
    return count / (4 if min(bits, default=32) <= 8 else 2 if target.use_fp16 else 1)


def fewest_bytes(schedule):
    """Each input, output and constant moves once. Of a table, only the rows that are taken from it."""
    moved = {it: it.type.nbytes for it in (*schedule.inputs, *schedule.outputs)}
    for work in (job.work for job in schedule.jobs):
        for value in (it for it in work.reads if it.is_constant):
            size = work.y.size if isinstance(work, GatherRows) and value is work.x else value.size
            moved[value] = max(moved.get(value, 0), min(size, value.size) * bits_of(value.dtype) / 8)
    return sum(moved.values())
