## A work-item takes a block of output rows, columns and vectors of channels. It sweeps all its rows for one vector
## before the next, so that the weights stay in registers; see cpu_sweep.py. The last vector overlaps the one
## before it, unless it is the only one: then just `count` of its lanes exist.
## Padding reads zero points, whose share is subtracted up front.
<%
    N, X = Lanes(sweep.lanes), ctype(dtypes["x"])
    is_float, slides, terms = X == "float", sweep.sums > 1, sweep.terms
    A, may_reorder = "float" if is_float else "int", is_float and slides and sweep.taps_y > 1

    def within(row, column):
        return f"row{row} + {column} * next_tap + from"
%>
## Adds a turn's inputs to the sums. `pointer(row, column)` is where they are.
<%def name="accumulate(pointer)">
% for number, group in enumerate(sweep.groups):
<% inputs = [lib.memory.load(X, N, pointer(*it), count) for it in group] %>\
    % for position, it in enumerate(inputs):
const ${X}${N} x${number}_${position} = ${it};
    % endfor
    % for index, term in ((index, term) for index, term in enumerate(terms) if term.group == number):
<% first, last, total = f"x{number}_0", f"x{number}_{len(group) - 1}", f"sum{term.output}" %>\
        % if is_float:
${total} = ${fn.simd.multiply_add(N)}(${total}, ${first}, w${index});
        % elif sweep.together == 1:
${total} = ${fn.simd.dot_pairs(N)}(${total}, ${lib.memory.convert("int", N, first)}, w${index});
        % else:
${total} = ${fn["depthwise/cpu_taps"].add_pair(X, N, len(group) == 2)}(${total}, ${first}, ${last}, w${index});
        % endif
    % endfor
% endfor
</%def>
## Sliding adds a window's taps column by column. Where floats overflow, their order decides the result.
<%def name="sum_again_in_order()">
const uchar term_of[] = {${", ".join(str(it) for _, it in sorted((term.taps, at) for at, term in enumerate(terms)))}};
#pragma nounroll
for (int row = first_row; row < end_row; row++)
    #pragma nounroll
    for (int out_x = first_x; out_x < end_x; out_x++) {
        float${N} sum = 0.0f;
        #pragma nounroll
        for (int tap = 0; tap < ${len(terms)}; tap++) {
            const uint in_y = row % out_height * stride_y - pad_y + tap / ${sweep.taps_x} * dilation_y;
            const uint in_x = out_x * stride_x - pad_x + tap % ${sweep.taps_x} * dilation_x;
            if (in_y >= (uint)height || in_x >= (uint)width) continue;
<% inputs = lib.memory.load(X, N, "x + ((row / out_height * height + in_y) * width + in_x) * filters + channel", count) %>\
            sum = ${fn.simd.multiply_add(N)}(sum, ${inputs}, ${lib.memory.load(A, N, f"w + term_of[tap] * {N}")});
        }
        const int at = (row * out_width + out_x) * filters + channel;
        ${lib.formula.store(formula, N, "at", "sum", count)}
    }
</%def>
${lib.index.share("x", "out_width", "item % column_blocks", "column_blocks")}
${lib.index.share("row", "batch * out_height", "item / column_blocks % row_blocks", "row_blocks")}
const int whole_vectors = filters / ${count or N}, vector_block = item / column_blocks / row_blocks;
${lib.index.share("whole", "whole_vectors", "vector_block", "vector_blocks")}
// Vectors that overlap are in one block.
const int end_vector = vector_block == vector_blocks - 1 ? (filters + ${N - 1}) / ${N} : end_whole;
// Outputs share columns only with those that are `step` apart.
const int step = ${"dilation_x" if slides else 1};
const ptrdiff_t next_tap = dilation_x * (ptrdiff_t)filters, row_size = width * (ptrdiff_t)filters;
const ptrdiff_t next_at = step * (ptrdiff_t)filters, next_from = next_at * stride_x;
const size_t inner_size = inner_width * (size_t)filters;
const int first_image = first_row / out_height, first_y = first_row % out_height;
for (int vector = first_whole; vector < end_vector; vector++) {
    const int channel = vector * ${N} < filters - ${count or N} ? vector * ${N} : filters - ${count or N};
    __global const ${A} *w = (__global const ${A} *)weights + vector * ${N * len(terms)};
    ${A}${N} start = 0;
% for index in range(len(terms)):
    const ${A}${N} w${index} = ${lib.memory.load(A, N, f"w + {index * N}")};
    % if not is_float:
    start = ${fn.simd.dot_pairs(N)}(start, as_int((short2)((short)-x_zero)), w${index});
    % endif
% endfor
    ${lib.formula.per_channel(formula, N, "channel", count)}
% if may_reorder:
    float${N} all_sums = 0.0f;
% endif
    #pragma nounroll
    for (int row = first_row, image = first_image, out_y = first_y; row < end_row; row++) {
% for tap_y in range(sweep.taps_y):
        const int y${tap_y} = out_y * stride_y - pad_y + ${tap_y} * dilation_y;
        __global const ${X} *const row${tap_y} = (uint)y${tap_y} < (uint)height ? x + (image * height + y${tap_y}) * row_size : zeros;
% endfor
        #pragma nounroll
        for (int own_x = first_x; own_x - first_x < step && own_x < end_x; own_x++) {
            const ptrdiff_t first_at = (row * (ptrdiff_t)out_width + own_x) * filters + channel;
            const ptrdiff_t end_at = (row * (ptrdiff_t)out_width + end_x) * filters;
            const ptrdiff_t left = (own_x - ${sweep.sums - 1}L * step) * stride_x - pad_x + ${sweep.taps_x - sweep.fresh}L * dilation_x;
            ptrdiff_t at = first_at - ${sweep.sums - 1} * next_at, from = left * filters + channel;
            ${A}${N} ${", ".join(f"sum{it} = start" for it in range(sweep.sums))};
            #pragma nounroll
            for (; at < end_at; from += next_from, at += next_at) {
#if defined(__aarch64__) || defined(__x86_64__)
                // Hides the stride, or the compiler steps a pointer for each tap and runs out of registers.
                __asm__("" : "+r"(from));
#endif
% if prefetches:
                // Sweeps stride through memory, which the CPU's own prefetcher does not follow.
    % for place in (place for group in sweep.groups for place in group):
                ${fn.simd.prefetch()}(${within(*place)} + ${64 // dtypes["x"].itemsize});
    % endfor
                ${fn.simd.prefetch(to_write=True)}(y + at + ${64 // dtypes["y"].itemsize});
% endif
                if (__builtin_expect((size_t)from < inner_size, 1)) {
                    ${accumulate(within)}
% if sweep.fresh > 1 or not is_float:
                } else {
    % for column in range(sweep.fresh):
                    const bool inside${column} = (size_t)(from + ${column} * next_tap) < (size_t)row_size;
    % endfor
                    ${accumulate(lambda row, column: f"(inside{column} ? {within(row, column)} : zeros)")}
% endif
                }
<% ordered = "sum0" if sweep.together == 1 else lib["depthwise/cpu_taps"].reorder(N, "sum0") %>\
                if (${"at >= first_at" if slides else "true"}) {
% if may_reorder:
                    all_sums += sum0;
% endif
                    ${lib.formula.store(formula, N, "at", ordered, count)}
                }
                ${" ".join(f"sum{it} = sum{it + 1};" for it in range(sweep.sums - 1))} sum${sweep.sums - 1} = start;
            }
        }
        if (++out_y == out_height) {
            out_y = 0;
            image++;
        }
    }
% if may_reorder:
    const float total = ${fn.simd.add_lanes("float")}(${"all_sums.lo + all_sums.hi" if N == 16 else "all_sums"});
    if (__builtin_expect(total - total != 0.0f, 0)) {
        ${sum_again_in_order()}
    }
% endif
}
