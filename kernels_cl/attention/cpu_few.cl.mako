## A work-item takes up to `height` queries through one of the `parts` of their keys, a chunk at a time.
## Vectors run along a key or a value, so no lane is idle however few the queries are. The softmax is online.
## With several parts, a row's sums, peak and total go to `found`, for cpu_merge.cl.mako.
<%namespace name="working" file="/lib/scratch.cl.mako"/>
<%
    shared, N = lib["attention/rows"], Lanes(8)
    decay, multiply_add, prefetch = fn.curves.decay(N), fn.simd.multiply_add(N), fn.simd.prefetch()
    vector, operands = f"{space} {fn.memory.unaligned('float', N)}", [it for it in formula if it.kind.startswith("by_")]
    depth_vectors, width_vectors = depth // 8, width // 8
%>
<%working:blocks>
const int part = block % parts, matrix = block / parts / row_blocks, row_block = block / parts % row_blocks;
const int first_row = matrix * rows + row_block * ${height};
const int own_rows = rows - row_block * ${height} < ${height} ? rows - row_block * ${height} : ${height};
${shared.locate("keys_start", "keys", "matrix")}
${shared.locate("values_start", "values", "matrix")}
${shared.find_seen("first_row", "first_row + own_rows - 1")}
const int span = (end_seen - first_seen + 8 * parts - 1) / (8 * parts) * 8, own_first = first_seen + part * span;
const int last_key = (end_seen - own_first < span ? end_seen : own_first + span) - 1;
${vector} (*const shares)[${chunk // 8}] = (${space} void *)scratch;
${vector} (*const asked)[${depth_vectors}] = (${space} void *)(shares + ${height});
${vector} (*const mixed)[${width_vectors}] = (${space} void *)(asked + ${height});
int own_ends[${height}]${"".join(f", {line.name}_starts[{height}]" for line in operands)};
float peaks[${height}];
float8 totals[${height}];
#pragma nounroll
for (int row = 0; row < own_rows; row++) {
    ${shared.locate("start", "queries", "first_row + row")}
    #pragma nounroll
    for (int at = 0; at < ${depth_vectors}; at++)
        asked[row][at] = ${lib.memory.load("float", N, "queries + start + 8 * at")} * query_scale;
    for (int at = 0; at < ${width_vectors}; at++) mixed[row][at] = 0.0f;
    ${shared.start_row("", "first_row + row", "part == 0")}
    ${shared.locate_masks(formula, "", "first_row + row")}
% for line in operands:
    ${line.name}_starts[row] = ${line.name}_start;
% endfor
    own_ends[row] = end;
    peaks[row] = peak;
    totals[row] = (float8)(total, ${", ".join(["0.0f"] * 7)});
}

// Shares count in this unit, so that `mixed` stays within the values' own range.
const float unit = 1.0f / length;
for (int first_key = own_first; first_key <= last_key; first_key += ${chunk}) {
    const int own_keys = last_key - first_key < ${chunk} ? last_key - first_key + 1 : ${chunk};
    __global const float *const own_values = values + values_start + first_key * values_row;
    #pragma nounroll
    for (int eighth = 0; 8 * eighth < own_keys; eighth++) {
        const int8 wanted = first_key + 8 * eighth + (int8)(0, 1, 2, 3, 4, 5, 6, 7);
        const int8 key = wanted < last_key ? wanted : (int8)(last_key);
% for it in range(8):
        __global const float *const key${it} = keys + keys_start + key.s${it} * keys_row;
% endfor
        // Memory works on these keys' values meanwhile.
        #pragma nounroll
        for (int it = 8 * eighth; it < 8 * eighth + 8; it++)
            for (int at = 0; at < ${width}; at += 16) ${prefetch}(own_values + it * values_row + at);
        #pragma nounroll
        for (int row = 0; row < own_rows; row++) {
            float8 ${", ".join(f"sum{it} = 0.0f" for it in range(8))};
            #pragma unroll 2
            for (int at = 0; at < ${depth_vectors}; at++) {
% for it in range(8):
                sum${it} = ${multiply_add}(sum${it}, asked[row][at], ${lib.memory.load("float", N, f"key{it} + 8 * at")});
% endfor
            }
% for line in operands:
            const int ${line.name}_start = ${line.name}_starts[row];
% endfor
            ${shared.evaluate(formula, "", [f"key.s{it}" for it in range(8)], f"{fn.simd.add_lanes_of_eight()}({', '.join(f'sum{it}' for it in range(8))})")}
            shares[row][eighth] = wanted <= last_key && ${shared.sees("wanted", "own_ends[row]")} ? ${formula[-1].name} : (float8)(-INFINITY);
        }
    }
    #pragma nounroll
    for (int row = 0; row < own_rows; row++) {
        float8 highs = peaks[row];
        #pragma nounroll
        for (int eighth = 0; 8 * eighth < own_keys; eighth++) highs = shares[row][eighth] > highs ? shares[row][eighth] : highs;
        const float peak = ${fn.hybrid.extreme_lane(N, ">")}(highs);
        const float8 kept = ${decay}((float8)((peaks[row] - peak) * beta));
        float8 total = totals[row] * kept;
        #pragma nounroll
        for (int eighth = 0; 8 * eighth < own_keys; eighth++)
            total += shares[row][eighth] = ${decay}((shares[row][eighth] - peak) * beta) * unit;
        peaks[row] = peak;
        totals[row] = total;
% for first in range(0, width_vectors, 8):
<% columns = range(first, min(first + 8, width_vectors)) %>\
        {
            float8 ${", ".join(f"sum{it} = mixed[row][{it}] * kept" for it in columns)};
            #pragma nounroll
            for (int key = 0; key < own_keys; key++) {
                const float8 share = ((${space} float *)shares[row])[key];
    % if not first:
                if (row == 0)
                    for (int at = 0; at < ${depth}; at += 16)
                        ${prefetch}(keys + keys_start + (first_key + ${chunk} + key) * (ptrdiff_t)keys_row + at);
    % endif
    % for it in columns:
                sum${it} = ${multiply_add}(sum${it}, share, ${lib.memory.load("float", N, f"own_values + key * values_row + {8 * it}")});
    % endfor
            }
            ${" ".join(f"mixed[row][{it}] = sum{it};" for it in columns)}
        }
% endfor
    }
}

#pragma nounroll
for (int row = 0; row < own_rows; row++) {
    const float total = ${fn.simd.add_lanes("float")}(totals[row]);
    ${shared.locate("start", "y", "first_row + row")}
    __global float *const place = parts > 1 ? found + ((first_row + row) * parts + part) * ${width + 2} : y + start;
    #pragma nounroll
    for (int at = 0; at < ${width_vectors}; at++)
        ${lib.memory.store("float", N, "place + 8 * at", f"parts > 1 ? mixed[row][at] : {shared.normalized(N, 'mixed[row][at]', 'total', zeroes_undefined)}")}
    if (parts > 1) ${lib.memory.store("float", Lanes(2), f"place + {width}", "(float2)(peaks[row], total)")}
}
</%working:blocks>
