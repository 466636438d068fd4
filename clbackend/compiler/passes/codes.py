"""A norm gives its rows the 8-bit codes that blockwise products want, which spares those a launch."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

from clbackend.compiler.passes.usage import Rewriting
from clbackend.compiler.schedule import Schedule
from clbackend.ir.sizes import known_equal
from clbackend.kernels.block_codes import QuantizeBlocks
from clbackend.kernels.blockwise import BlockwiseProduct
from clbackend.kernels.gated import Gated
from clbackend.kernels.reduction import Norm
from clbackend.kernels.work import Work

_Reader = TypeVar("_Reader", bound=Work)


def quantize_in_norms(schedule: Schedule) -> None:
    rewriting = Rewriting(schedule)
    for position, job in list(rewriting.jobs.items()):
        work = job.work
        layer = work.gate if isinstance(work, Gated) else work
        if not (isinstance(layer, BlockwiseProduct) and layer.quantizes_blocks):
            continue
        writer = rewriting.only_writer(layer.x)
        if writer is None or not isinstance(norm := rewriting.jobs[writer].work, Norm):
            continue
        wanted = layer.quantizing_blocks()
        codes = norm.codes or wanted
        are_its_rows = known_equal((norm.outer, norm.length), (layer.rows, layer.depth))
        if are_its_rows and (codes.block_size, codes.factor) == (wanted.block_size, wanted.factor):
            rewriting.put(writer, replace(norm, codes=codes))
            rewriting.put(position, _reading(work, codes))
    rewriting.finish()


def _reading(work: _Reader, codes: QuantizeBlocks) -> _Reader:
    if isinstance(work, Gated):
        return replace(work, gate=_reading(work.gate, codes), gated=_reading(work.gated, codes))
    assert isinstance(work, BlockwiseProduct)
    return replace(work, codes=codes)
