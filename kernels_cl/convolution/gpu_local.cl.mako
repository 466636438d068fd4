## A work-group of `columns` by `rows` stages a few steps of x and of the weights in local memory, and each
## work-item multiplies its own tile from there. Steps are counted across taps, so a depth of 3 fills a stage too.
<%
    place, tile = lib["convolution/gpu_geometry"], lib["convolution/gpu_tile"]
    columns, rows, stage = shape
    loaders = columns * rows // stage  # Work-items that load each step.
    height, width = rows * pixels, scheme.vectors * columns
    assert height % loaders == 0, shape
    X, W = f"{ctype(scheme.operand)}{scheme.step}", f"{ctype(scheme.weights)}{scheme.vector_lanes}"
%>\
// The odd row lengths put the steps of a stage in different banks.
__local ${X} staged_x[${stage}][${height + 1}];
__local ${W} staged_weights[${stage}][${width + 1}];

const int across = blocks / ${columns};
const int first_block = get_group_id(0) % across * ${columns};
const int group = get_group_id(0) / across % groups;
const int first_pixel = get_group_id(0) / across / groups % tiles * ${height};
const int phase = get_group_id(0) / across / groups / tiles;
${place.enter_phase(geometry, "phase")}
const int column = get_local_id(0) % ${columns}, row = get_local_id(0) / ${columns};
// Neighbouring work-items load neighbouring steps, which are adjacent in x.
const int own_step = get_local_id(0) % ${stage}, loader = get_local_id(0) / ${stage};

int4 loaded[${height // loaders}];
#pragma unroll
for (int i = 0; i < ${height // loaders}; i++)
    ${place.locate(geometry, "loaded[i]", f"first_pixel + loader + i * {loaders}")}

${tile.declare(scheme, pixels)}
for (int start = 0; start < visits * steps; start += ${stage}) {
    const bool exists = start + own_step < visits * steps;
    const int slot = exists ? start + own_step : start;
    const int visit = (uint)slot / steps, k = slot - visit * steps;
    ${place.enter_tap(geometry, "visit")}
    #pragma unroll
    for (int i = 0; i < ${height // loaders}; i++) {
        const int source = ${place.source(geometry, "loaded[i]")};
        staged_x[own_step][loader + i * ${loaders}] = exists ? ${tile.operand(scheme, geometry, "source", "k")} : (${X})(0);
    }
    for (int at = loader; at < ${width}; at += ${loaders}) {
        const int vector = at / ${columns}, block = first_block + at % ${columns};
        staged_weights[own_step][at] = exists ? ${tile.weight(scheme, "k", "vector", "group * blocks + block")} : (${W})(0);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int s = 0; s < ${stage}; s++) {
        ${X} operands[${pixels}];
        ${W} factors[${scheme.vectors}];
        #pragma unroll
        for (int p = 0; p < ${pixels}; p++)
            operands[p] = staged_x[s][row + p * ${rows}];
        #pragma unroll
        for (int v = 0; v < ${scheme.vectors}; v++)
            factors[v] = staged_weights[s][v * ${columns} + column];
        ${tile.accumulate(scheme, pixels)}
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

const int block = first_block + column;
int4 outputs[${pixels}];
#pragma unroll
for (int p = 0; p < ${pixels}; p++)
    ${place.locate(geometry, "outputs[p]", f"first_pixel + row + p * {rows}")}
${tile.finish(scheme, pixels, geometry, formula)}
