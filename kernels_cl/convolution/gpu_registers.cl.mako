## A tile of pixels by filters for each work-item, straight from global memory. Neighbouring work-items take
## neighbouring filters of the same pixels. With several slices, each sums a part of the depth into its own y.
<% place, tile = lib["convolution/gpu_geometry"], lib["convolution/gpu_tile"] %>\
const int column = (uint)item % (groups * blocks);
const int group = (uint)column / blocks, block = column - group * blocks;
const int tile = (uint)item / (groups * blocks) % tiles;
const int layer = (uint)item / (groups * blocks) / tiles;
${place.enter_phase(geometry, "layer")}
% if geometry == "pointwise":
const int slice = layer, slice_steps = (steps + slices - 1) / slices;
y += slice * grid_size * groups * group_filters;
% else:
const int slice = 0, slice_steps = steps;
% endif
const int end = (slice + 1) * slice_steps < steps ? (slice + 1) * slice_steps : steps;

int4 outputs[${pixels}];
#pragma unroll
for (int p = 0; p < ${pixels}; p++)
    ${place.locate(geometry, "outputs[p]", f"tile * {pixels} + p")}

${tile.declare(scheme, pixels)}
for (int visit = 0; visit < visits; visit++) {
    ${place.enter_tap(geometry, "visit")}
    int sources[${pixels}];
    #pragma unroll
    for (int p = 0; p < ${pixels}; p++)
        sources[p] = ${place.source(geometry, "outputs[p]")};
    for (int k = slice * slice_steps; k < end; k++) {
        ${ctype(scheme.operand)}${scheme.step} operands[${pixels}];
        ${ctype(scheme.weights)}${scheme.vector_lanes} factors[${scheme.vectors}];
        #pragma unroll
        for (int p = 0; p < ${pixels}; p++)
            operands[p] = ${tile.operand(scheme, geometry, "sources[p]", "k")};
        #pragma unroll
        for (int v = 0; v < ${scheme.vectors}; v++)
            factors[v] = ${tile.weight(scheme, "k", "v", "column")};
        ${tile.accumulate(scheme, pixels)}
    }
}
${tile.finish(scheme, pixels, geometry, formula, "slice == 0")}
