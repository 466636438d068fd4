## A work-item takes a block of output rows and columns. It sweeps each row once for every vector of channels,
## so that the weights stay in registers. The last vector overlaps the one before it, unless it is the only one:
## then just `count` of its lanes exist.
## Taps are multiplied `together` at a time. Padding reads a row of zero points, whose share is subtracted up front.
<%
    N, X = Lanes(lanes), ctype(dtypes["x"])
    is_float = X == "float"
    all_taps = [(tap_y, tap_x) for tap_y in range(taps[0]) for tap_x in range(taps[1])]
    A = "float" if is_float else "int"
    terms = -(-len(all_taps) // together)

    def within(tap_y, tap_x):
        return f"row{tap_y} + {tap_x} * next_tap + from"
%>
## Adds every tap to `sums`. `pointer(tap_y, tap_x)` is where its inputs are.
<%def name="accumulate(pointer)">
% if is_float:
    % for index, tap in enumerate(all_taps):
sums = ${fn.simd.multiply_add(N)}(sums, ${lib.memory.load(X, N, pointer(*tap), count)}, w${index});
    % endfor
% elif together == 1:
int${N} others = 0;  // Two chains of sums halve the wait for each.
    % for index, tap in enumerate(all_taps):
<% chain, inputs = ("sums", "others")[index % 2], lib.memory.load(X, N, pointer(*tap), count) %>\
${chain} = ${fn.simd.dot_pairs(N)}(${chain}, ${lib.memory.convert("int", N, inputs)}, w${index});
    % endfor
sums += others;
% else:
    % for index in range(terms):
<% inputs = [lib.memory.load(X, N, pointer(*tap), count) for tap in all_taps[2 * index : 2 * index + 2]] %>\
sums = ${fn["depthwise/cpu_taps"].add_pair(X, N, len(inputs) == 2)}(sums, ${inputs[0]}, ${inputs[-1]}, w${index});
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
    __global const ${X} *row${tap_y} = (uint)y${tap_y} < (uint)height
        ? x + (image * height + y${tap_y}) * width * filters : zeros;
% endfor
    __global const ${X} *ahead = x + (image * height + y${taps[0] - 1} + stride_y) * (ptrdiff_t)(width * filters);
    for (int next = 0; next < filters; next += ${N}) {
        const int channel = next < filters - ${count or N} ? next : filters - ${count or N};
        __global const ${A} *w = (__global const ${A} *)weights + next * ${terms};
        ${A}${N} start = 0;
% for index in range(terms):
        const ${A}${N} w${index} = ${lib.memory.load(A, N, f"w + {index * lanes}")};
    % if not is_float:
        start = ${fn.simd.dot_pairs(N)}(start, as_int((short2)((short)-x_zero)), w${index});
    % endif
% endfor
        ${lib.formula.per_channel(formula, N, "channel", count)}
        ptrdiff_t left = first_x * stride_x - pad_x, at = (row * out_width + first_x) * filters + channel;
        ptrdiff_t from = left * filters + channel;
        #pragma nounroll
        for (int out_x = first_x; out_x < end_x; out_x++, left += stride_x, from += stride_x * filters, at += filters) {
            ${A}${N} sums = start;
#if defined(__aarch64__) || defined(__AVX512BW__)
            // Hides the stride, or the compiler steps a pointer for each tap and runs out of registers.
            __asm__("" : "+r"(from));
#endif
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
                ${accumulate(within)}
            } else {
% for tap_x in range(taps[1]):
                const bool inside${tap_x} = (size_t)(left + ${tap_x} * dilation_x) < (size_t)width;
% endfor
                ${accumulate(lambda tap_y, tap_x: f"(inside{tap_x} ? {within(tap_y, tap_x)} : zeros)")}
            }
<% ordered = "sums" if together == 1 else lib["depthwise/cpu_taps"].reorder(N, "sums") %>\
            ${lib.formula.store(formula, N, "at", ordered, count)}
        }
    }
}
