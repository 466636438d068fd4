## A work-item takes a tile of filters and a block of rows. Its sums wait in `totals` for the epilogue.
## Rows go four at a time, which share the unpacking, and then one at a time. Many rows of floats share a panel.
<%namespace name="working" file="/lib/scratch.cl.mako"/>
<%
    N, summing = Lanes(target.vector_lanes), fn["blockwise/cpu_sums"]
    operands = "".join(f"{name} + {start}, " for name, start in (("row_scales", "first_row"), ("corrections", "first_row * depth_blocks")) if name in dtypes)
%>\
<%def name="finish(count)">
{
    ${lib.formula.per_channel(formula, N, "filter", count)}
    #pragma nounroll
    for (int row = 0; row < own_rows; row++)
        ${lib.formula.store(formula, N, "(first_row + row) * filters + filter", "totals[row][vector]", count)}
}
</%def>\
<%working:blocks>
const int own_tile = block % tiles, first_row = block / tiles * block_rows;
const int own_rows = rows - first_row < block_rows ? rows - first_row : block_rows;
${space} ${fn.memory.unaligned("float", N)} (*const totals)[2] = (${space} void *)scratch;
__global const int *const own_words = words + own_tile * depth_blocks * ${packing.block_words * packing.tile};
__global const float *const own_scales = scales + own_tile * depth_blocks * ${packing.scale_words};
<% shared = "totals, own_words, own_scales, codes + first_row * depth" %>\
% if panel[0]:
if (own_rows >= ${panel[2]})
    ${summing.by_panels(packing, space, *panel[:2])}(${shared}, own_rows, depth, totals + ${most_rows});
else
% endif
    ${summing.in_registers(packing, space, dtypes["codes"])}(${shared}, ${operands}own_rows, rows, depth_blocks);
#pragma nounroll
for (int vector = 0; vector < 2; vector++) {
    const int filter = own_tile * ${packing.tile} + vector * ${N};
    if (filter + ${N} <= filters) ${finish(None)}
% if tail:
    else if (filter < filters) ${finish(tail)}
% endif
}
</%working:blocks>
