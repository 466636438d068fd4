## A work-item takes `lanes` queries of one head, one in each lane, through the keys a chunk at a time.
## Keys and values are read where they lie, element by element, and no sum goes across lanes.
## The softmax is online: whenever a query's peak rises, what has been summed so far is scaled down.
<%namespace name="working" file="/lib/scratch.cl.mako"/>
<%! from itertools import product %>
<%
    N = Lanes(min(lanes, 16))
    V = lanes // N  # Vectors of queries. Each array in `scratch` has that many for a line.
    decay, vector = fn.curves.decay(N), f"{space} {fn.memory.unaligned('float', N)}"
    operands = [line for line in formula if line.kind in ("by_key", "by_query")]
%>
## For each of `count` lines of `source`, sets `results[line]` to `start` plus its products with `factors`.
## It runs on to a whole tile of `height` lines, by repeating the last.
<%def name="multiply(height, source, count, line_stride, steps, step_stride, factors, results, start)">
#pragma nounroll
for (int line = 0; line < ${count}; line += ${height}) {
% for r in range(height):
    __global const float *const a${r} = ${source} + (line + ${r} < ${count} ? line + ${r} : line) * ${line_stride};
    % for v in range(V):
    float${N} sum${r}_${v} = ${start.format(f"{results}[line + {r}][{v}]", v)};
    % endfor
% endfor
    #pragma unroll ${4 // V}
    for (ptrdiff_t step = 0, at = 0; step < ${steps}; step++, at += ${step_stride}) {
% for v in range(V):
        const float${N} factor${v} = ${factors}[step][${v}];
% endfor
% for r, v in product(range(height), range(V)):
        sum${r}_${v} = ${fn.simd.multiply_word(N, 1)}(sum${r}_${v}, a${r}[at], factor${v});
% endfor
    }
% for r, v in product(range(height), range(V)):
    ${results}[line + ${r}][${v}] = sum${r}_${v};
% endfor
}
</%def>

## Declares <name>_starts: where each lane's row of a mask, or of another operand of the scores, begins.
<%def name="locate_rows(line)">
int ${line.name}_starts[${lanes}];
#pragma nounroll
for (int lane = 0; lane < ${lanes if line.kind == "by_query" else 1}; lane++) {
    uint rest = matrix * rows + first_row + (lane < own_rows ? lane : 0);
    ${line.name}_starts[lane] = 0;
    % for axis in reversed([it for it in range(8) if f"{line.name}_length{it}" in dtypes]):
    ${line.name}_starts[lane] += rest % ${line.name}_length${axis} * ${line.name}_stride${axis};
    rest /= ${line.name}_length${axis};
    % endfor
}
</%def>

<%def name="read_operand(line)">
<%
    starts = [f"part * {N} + {it}" for it in range(N)] if line.kind == "by_query" else [0]
    pointers = (f"({line.name}_in + {line.name}_starts[{it}] + key * {line.name}_step)" for it in starts)
    T = f"{register(line.dtype)}{N}"
%>\
const ${T} ${line.name} = (${T})(${", ".join(lib.memory.first(line.dtype, it) for it in pointers)});
</%def>
<%working:blocks>
const int matrix = block / row_blocks, first_row = block % row_blocks * ${lanes};
const int own_rows = rows - first_row < ${lanes} ? rows - first_row : ${lanes};
__global const float *q = queries + first_row * q_row, *k = keys, *v = values;
${lib["matmul/batch"].locate(rank, "q", "k", "v")}
${vector} (*const shares)[${V}] = (${space} void *)scratch;
${vector} (*const asked)[${V}] = shares + ${chunk};
${vector} (*const mixed)[${V}] = asked + depth;
// Spare lanes repeat the first query.
const int square_steps = q_step == 1 ? depth & -4 : 0;
#pragma nounroll
for (int part = 0; part < ${V}; part++) {
    __global const float *own[${N}];
    #pragma clang loop vectorize(disable) unroll(disable)
    for (int lane = 0, row = part * ${N}; lane < ${N}; lane++, row++) own[lane] = q + (row < own_rows ? row : 0) * q_row;
    #pragma nounroll
    for (int step = 0; step < square_steps; step += 4) {
% for it in range(4):
<% fours = (lib.memory.load("float", Lanes(4), f"own[{lane}] + step") for lane in range(it, N, 4)) %>\
        const float${N} row${it} = (float${N})(${", ".join(fours)});
% endfor
        ${lib.shuffle.transpose_squares("float", N, 4)}
% for it in range(4):
        asked[step + ${it}][part] = turned${it};
% endfor
    }
    for (ptrdiff_t step = square_steps; step < depth; step++)
        #pragma clang loop vectorize(disable) unroll(disable)
        for (int lane = 0; lane < ${N}; lane++) ((${space} float *)(asked[step] + part))[lane] = own[lane][step * q_step];
}
#pragma nounroll
for (int step = 0; step < padded_width; step++)
    for (int part = 0; part < ${V}; part++) mixed[step][part] = 0.0f;
% for line in operands:
${locate_rows(line)}
% endfor
${lib.formula.per_channel(formula, N, None)}

// Shares count in this unit, so that `mixed` stays within the values' own range.
const float unit = 1.0f / length;
float${N} peaks[] = {${"-FLT_MAX, " * V}}, totals[] = {${"0.0f, " * V}}, kept[${V}];
for (int first_key = 0; first_key < length; first_key += ${chunk}, k += ${chunk} * k_row, v += ${chunk} * v_step) {
    const int own_keys = length - first_key < ${chunk} ? length - first_key : ${chunk};
    ${multiply(heights[0], "k", "own_keys", "k_row", "depth", "k_step", "asked", "shares", "0.0f")}
    #pragma nounroll
    for (int part = 0; part < ${V}; part++) {
        float${N} peak = peaks[part];
        #pragma nounroll
        for (int key = first_key; key < first_key + own_keys; key++) {
% for line in operands:
            ${read_operand(line)}
% endfor
            ${lib.formula.evaluate(formula, N, None, "shares[key - first_key][part]")}
            shares[key - first_key][part] = ${formula[-1].name};
            peak = ${formula[-1].name} > peak ? ${formula[-1].name} : peak;
        }
        kept[part] = ${decay}((peaks[part] - peak) * beta);
        float${N} total = totals[part] * kept[part];
        #pragma nounroll
        for (int key = 0; key < own_keys; key++)
            total += shares[key][part] = ${decay}((shares[key][part] - peak) * beta) * unit;
        peaks[part] = peak;
        totals[part] = total;
    }
    ${multiply(heights[1], "v", "width", "v_row", "own_keys", "v_step", "shares", "mixed", "{} * kept[{}]")}
}

__global float *result = y + (matrix * rows + first_row) * width;
#pragma nounroll
for (int part = 0; part * ${N} < own_rows; part++, result += ${N} * width) {
    const float${N} reciprocal = 1.0f / totals[part];
    const int own_lanes = own_rows - part * ${N} < ${N} ? own_rows - part * ${N} : ${N};
    int step = 0;
    #pragma nounroll
    for (; step + 4 <= width; step += 4) {
% for it in range(4):
        const float${N} row${it} = mixed[step + ${it}][part] * reciprocal;
% endfor
        ${lib.shuffle.transpose_squares("float", N, 4)}
% for lane in range(N):
        if (${lane} < own_lanes)
            ${lib.memory.store("float", Lanes(4), f"result + {lane} * width + step", lanes_of(f"turned{lane % 4}", lane // 4 * 4, 4))}
% endfor
    }
    for (; step < width; step++) {
        mixed[step][part] *= reciprocal;
        #pragma clang loop vectorize(disable) unroll(disable)
        for (int lane = 0; lane < own_lanes; lane++) result[lane * width + step] = ((${space} float *)(mixed[step] + part))[lane];
    }
}
</%working:blocks>
