## A work-item takes `lanes` queries that share their keys, one in each lane, through the keys a chunk at a time.
## Keys and values are read where they lie, element by element, and no sum goes across lanes.
## The softmax is online: whenever a query's peak rises, what has been summed so far is scaled down.
<%namespace name="working" file="/lib/scratch.cl.mako"/>
<%! from itertools import product %>
<%
    N = Lanes(min(lanes, 16))
    V = lanes // N  # Vectors of queries. Each array in `scratch` has that many for a line.
    decay, vector = fn.curves.decay(N), f"{space} {fn.memory.unaligned('float', N)}"
    # A step that is known to be 1 lets an unrolled loop keep its pointers in registers.
    keys_step, values_step = ("1" if name in dense else f"{name}_step" for name in ("keys", "values"))
    operands = [line for line in formula if line.kind in ("by_key", "by_query")]

    def normalized(sums):
        return lib["attention/rows"].normalized(N, sums, "total", zeroes_undefined)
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
    #pragma unroll ${4 // V if step_stride == "1" else 1}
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

## Declares <name>_starts: where the rows of the first `count` lanes begin in that argument.
<%def name="locate_rows(name, count)">
int ${name}_starts[${count}];
#pragma clang loop vectorize(disable) unroll(disable)
for (int lane = 0; lane < ${count}; lane++) {
    // Spare lanes repeat the first query.
    ${lib["attention/rows"].locate("start", name, "matrix * rows + first_row + (lane < own_rows ? lane : 0)")}
    ${name}_starts[lane] = start;
}
</%def>

<%def name="read_operand(line)">
<%
    starts = [f"part * {N} + {it}" for it in range(N)] if line.kind == "by_query" else [0]
    pointers = (f"({line.name}_in + {line.name}_in_starts[{it}] + key * {line.name}_in_step)" for it in starts)
    T = f"{register(line.dtype)}{N}"
%>\
const ${T} ${line.name} = (${T})(${", ".join(lib.memory.first(line.dtype, it) for it in pointers)});
</%def>
<%working:blocks>
const int matrix = block / row_blocks, first_row = block % row_blocks * ${lanes};
const int own_rows = rows - first_row < ${lanes} ? rows - first_row : ${lanes};
${lib["attention/rows"].locate("keys_start", "keys", "matrix")}
${lib["attention/rows"].locate("values_start", "values", "matrix")}
__global const float *k = keys + keys_start, *v = values + values_start;
${locate_rows("queries", lanes)}
${locate_rows("y", lanes)}
${vector} (*const shares)[${V}] = (${space} void *)scratch;
${vector} (*const asked)[${V}] = shares + ${chunk};
${vector} (*const mixed)[${V}] = asked + depth;
const int square_steps = queries_step == 1 ? depth & -4 : 0;
#pragma nounroll
for (int part = 0; part < ${V}; part++) {
    __global const float *own[${N}];
    #pragma clang loop vectorize(disable) unroll(disable)
    for (int lane = 0; lane < ${N}; lane++) own[lane] = queries + queries_starts[part * ${N} + lane];
    #pragma nounroll
    for (int step = 0; step < square_steps; step += 4) {
% for it in range(4):
<% fours = (lib.memory.load("float", Lanes(4), f"own[{lane}] + step") for lane in range(it, N, 4)) %>\
        const float${N} row${it} = (float${N})(${", ".join(fours)});
% endfor
        ${lib.shuffle.transpose_squares("float", N, 4)}
% for it in range(4):
        asked[step + ${it}][part] = turned${it} * query_scale;
% endfor
    }
    for (ptrdiff_t step = square_steps; step < depth; step++)
        #pragma clang loop vectorize(disable) unroll(disable)
        for (int lane = 0; lane < ${N}; lane++) ((${space} float *)(asked[step] + part))[lane] = own[lane][step * queries_step] * query_scale;
}
#pragma nounroll
for (int step = 0; step < padded_width; step++)
    for (int part = 0; part < ${V}; part++) mixed[step][part] = 0.0f;
% for line in operands:
${locate_rows(f"{line.name}_in", lanes if line.kind == "by_query" else 1)}
% endfor
${lib.formula.per_channel(formula, N, None)}

// Shares count in this unit, so that `mixed` stays within the values' own range.
const float unit = 1.0f / length;
float${N} peaks[] = {${"-FLT_MAX, " * V}}, totals[] = {${"0.0f, " * V}}, kept[${V}];
% if "ends" in dtypes or "sinks" in dtypes:
int${N} own_ends[${V}];
#pragma clang loop vectorize(disable) unroll(disable)
for (int lane = 0; lane < ${lanes}; lane++) {
    ${lib["attention/rows"].start_row("", "matrix * rows + first_row + (lane < own_rows ? lane : 0)", "true")}
    ((int *)own_ends)[lane] = end;
    ((float *)peaks)[lane] = peak;
    ((float *)totals)[lane] = total;
}
% endif
${lib["attention/rows"].find_seen("matrix * rows + first_row", "matrix * rows + first_row + own_rows - 1")}
k += first_seen * keys_row;
v += first_seen * values_row;
for (int first_key = first_seen; first_key < end_seen; first_key += ${chunk}, k += ${chunk} * keys_row, v += ${chunk} * values_row) {
    const int own_keys = end_seen - first_key < ${chunk} ? end_seen - first_key : ${chunk};
    ${multiply(heights[0], "k", "own_keys", "keys_row", "depth", keys_step, "asked", "shares", "0.0f")}
    #pragma nounroll
    for (int part = 0; part < ${V}; part++) {
        float${N} peak = peaks[part];
        #pragma nounroll
        for (int key = first_key; key < first_key + own_keys; key++) {
% for line in operands:
            ${read_operand(line)}
% endfor
            ${lib.formula.evaluate(formula, N, None, "shares[key - first_key][part]")}
            float${N} score = ${formula[-1].name};
% if "ends" in dtypes:
            score = ${lib["attention/rows"].sees("key", "own_ends[part]")} ? score : (float${N})(-INFINITY);
% endif
            shares[key - first_key][part] = score;
            peak = score > peak ? score : peak;
        }
        kept[part] = ${decay}((peaks[part] - peak) * beta);
        float${N} total = totals[part] * kept[part];
        #pragma nounroll
        for (int key = 0; key < own_keys; key++)
            total += shares[key][part] = ${decay}((shares[key][part] - peak) * beta) * unit;
        peaks[part] = peak;
        totals[part] = total;
    }
    int mixed_keys = own_keys;
% if operands and "values" in dense:
<% adds_nothing = fn["attention/cpu_hidden"].adds_nothing(space, lanes) %>\
    while (mixed_keys && ${adds_nothing}((${space} float *)shares[mixed_keys - 1], v + (mixed_keys - 1) * values_row, width))
        mixed_keys--;
% endif
    ${multiply(heights[1], "v", "width", values_step, "mixed_keys", "values_row", "shares", "mixed", "{} * kept[{}]")}
}

#pragma nounroll
for (int part = 0; part * ${N} < own_rows; part++) {
    const int *const starts = y_starts + part * ${N};
    const float${N} total = totals[part];
    const int own_lanes = own_rows - part * ${N} < ${N} ? own_rows - part * ${N} : ${N};
    int step = 0;
    #pragma nounroll
    for (; step + 4 <= width; step += 4) {
% for it in range(4):
        const float${N} row${it} = ${normalized(f"mixed[step + {it}][part]")};
% endfor
        ${lib.shuffle.transpose_squares("float", N, 4)}
% for lane in range(N):
        if (${lane} < own_lanes)
            ${lib.memory.store("float", Lanes(4), f"y + starts[{lane}] + step", lanes_of(f"turned{lane % 4}", lane // 4 * 4, 4))}
% endfor
    }
    for (; step < width; step++) {
        mixed[step][part] = ${normalized("mixed[step][part]")};
        #pragma clang loop vectorize(disable) unroll(disable)
        for (int lane = 0; lane < own_lanes; lane++) y[starts[lane] + step] = ((${space} float *)(mixed[step] + part))[lane];
    }
}
</%working:blocks>
