## A work-item takes a block of output rows and columns. It sweeps each row once for every vector of channels,
## so that the weights stay in registers. The last vector overlaps the one before it.
## Integer taps are multiplied in pairs; padding reads a row of zero points, whose share is subtracted up front.
<%
    N, X = Lanes(lanes), ctype(dtypes["x"])
    is_float = X == "float"
    all_taps = [(tap_y, tap_x) for tap_y in range(taps[0]) for tap_x in range(taps[1])]
    halves = range(lanes // 8)
    A = "float" if is_float else "int"
    terms = len(all_taps) if is_float else (len(all_taps) + 1) // 2
%>
<%def name="accumulate(N, X, all_taps, pointer)">
% if X == "float":
    % for index, tap in enumerate(all_taps):
        % for half in range(N // 8):
sum${half} = ${fn.simd.multiply_add()}(sum${half}, ${lib.memory.load(X, Lanes(8), f"{pointer(*tap)} + {8 * half}")}, w${index}_${half});
        % endfor
    % endfor
% else:
    % for index in range(0, len(all_taps), 2):
{
<% a, b = (lib.memory.load(X, N, pointer(*all_taps[min(it, len(all_taps) - 1)])) for it in (index, index + 1)) %>\
        % if N == 8:
    const short16 pairs = ${lib.memory.convert("short", Lanes(16), lib.shuffle.pick(X, N, [a, b], [it // 2 + it % 2 * 8 for it in range(16)]))};
    sum0 = ${fn.simd.dot_pairs()}(sum0, as_int8(pairs), w${index // 2}_0);
        % else:
    const short16 a = ${lib.memory.convert("short", N, a)}, b = ${lib.memory.convert("short", N, b)};
            % for half in range(2):
    sum${half} = ${fn.simd.dot_pairs()}(sum${half}, as_int8(${lib.shuffle.interleave("short", N, "a", "b", half, 8)}), w${index // 2}_${half});
            % endfor
        % endif
}
    % endfor
% endif
</%def>
const int first_x = item % column_blocks * block_columns;
const int end_x = out_width - first_x < block_columns ? out_width : first_x + block_columns;
const int first_row = item / column_blocks * block_rows;
const int end_row = batch * out_height - first_row < block_rows ? batch * out_height : first_row + block_rows;
const ptrdiff_t next_tap = dilation_x * filters;
for (int row = first_row; row < end_row; row++) {
    const int image = row / out_height, top = row % out_height * stride_y - pad_y;
% for tap_y in range(taps[0]):
    const int y${tap_y} = top + ${tap_y} * dilation_y;
    __global const ${X} *row${tap_y} = (uint)y${tap_y} < (uint)height ? x + (image * height + y${tap_y}) * width * filters : zeros;
% endfor
    __global const ${X} *ahead = x + (image * height + y${taps[0] - 1} + stride_y) * (ptrdiff_t)(width * filters);
    for (int next = 0; next < filters; next += ${N}) {
        const int channel = next < filters - ${N} ? next : filters - ${N};
        __global const ${A} *w = (__global const ${A} *)weights + next * ${terms};
% for half in halves:
        ${A}8 start${half} = 0;
    % for index in range(terms):
        const ${A}8 w${index}_${half} = ${lib.memory.load(A, Lanes(8), f"w + {index * lanes + 8 * half}")};
        % if not is_float:
        start${half} = ${fn.simd.dot_pairs()}(start${half}, as_int8((short16)((short)-x_zero)), w${index}_${half});
        % endif
    % endfor
% endfor
        ${lib.formula.per_channel(formula, N, "channel")}
        ptrdiff_t left = first_x * stride_x - pad_x, at = (row * out_width + first_x) * filters + channel;
        ptrdiff_t from = left * filters + channel;
        #pragma nounroll
        for (int out_x = first_x; out_x < end_x; out_x++, left += stride_x, from += stride_x * filters, at += filters) {
            ${A}8 ${", ".join(f"sum{half} = start{half}" for half in halves)};
% if prefetches:
            // Sweeps stride through memory, which the CPU's own prefetcher does not follow.
    % for new_row in range(prefetches):
            ${fn.simd.prefetch()}(ahead + from - ${new_row} * (ptrdiff_t)(width * filters));
        % if prefetches > 1:
            ${fn.simd.prefetch()}(ahead + from + filters - ${new_row} * (ptrdiff_t)(width * filters));
        % endif
    % endfor
            ${fn.simd.prefetch()}(y + at + out_width * filters);
% endif
            if (__builtin_expect((size_t)left < (size_t)inner_width, 1)) {
                ${accumulate(N, X, all_taps, lambda tap_y, tap_x: f"row{tap_y} + {tap_x} * next_tap + from")}
            } else {
% for tap_x in range(taps[1]):
                const bool inside${tap_x} = (size_t)(left + ${tap_x} * dilation_x) < (size_t)width;
% endfor
                ${accumulate(N, X, all_taps, lambda tap_y, tap_x: f"(inside{tap_x} ? row{tap_y} + {tap_x} * next_tap + from : zeros)")}
            }
% if lanes == 8:
            ${lib.formula.store(formula, N, "at", "sum0")}
% else:
            ${lib.formula.store(formula, N, "at", "(float16)(sum0, sum1)" if is_float else "(int16)(sum0.lo, sum1.lo, sum0.hi, sum1.hi)")}
% endif
        }
    }
}
