"""Rewrites that make a graph faster or safer, and never change a bit of an integer result."""

from __future__ import annotations

from clbackend.compiler.passes.attention import fuse_attention
from clbackend.compiler.passes.codes import quantize_in_norms
from clbackend.compiler.passes.fusion import fuse_elementwise, inline_small_maps
from clbackend.compiler.passes.halves import spare_residual_streams, store_halves
from clbackend.compiler.passes.layers import join_layers
from clbackend.compiler.passes.norms import fuse_norms
from clbackend.compiler.passes.patterns import rewrite_patterns
from clbackend.compiler.passes.repeats import share_repeats
from clbackend.compiler.passes.rollback import roll_back_on_faults
from clbackend.compiler.passes.rotations import swap_halves
from clbackend.compiler.passes.strides import skip_copies
from clbackend.compiler.passes.updates import update_in_place
from clbackend.compiler.passes.usage import drop_unused
from clbackend.compiler.passes.views import convolve_in_place, read_in_place, write_in_place
from clbackend.compiler.schedule import Graph, Schedule
from clbackend.kernels.target import Target
from clbackend.ops.operator import check_stored


def optimize(graph: Graph, target: Target | None = None, owns_inputs: bool = False) -> Schedule:
    """The `target` decides only whether tensors are stored as halves."""
    schedule = Schedule.of(rewrite_patterns(graph))
    schedule.owns_inputs = owns_inputs
    for rewrite in (
        drop_unused,
        update_in_place,
        read_in_place,
        swap_halves,
        fuse_elementwise,
        fuse_attention,
        share_repeats,
        fuse_norms,
        inline_small_maps,
        write_in_place,
        convolve_in_place,
        skip_copies,
        join_layers,
    ):
        rewrite(schedule)
    for job in schedule.jobs:
        check_stored(job.labels, job.work.writes)
    if target and target.use_fp16:
        spare_residual_streams(schedule)
        if target.is_gpu:
            store_halves(schedule)
    quantize_in_norms(schedule)
    roll_back_on_faults(schedule)
    return schedule
