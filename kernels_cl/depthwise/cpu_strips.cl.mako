## For floats. A work-item takes some strips of `pixels` neighbouring outputs, and each through all its channels.
## An input that is loaded serves every pixel of the strip whose window has it. Rows of padding are left out.
<%
    N, L = Lanes(lanes), Lanes(min(lanes, target.vector_lanes))
    P, halves, columns = range(pixels), range(N // L), range((pixels - 1) * stride + taps)
%>
<%def name="add_row(half)">
% for column in range((pixels - 1) * stride + taps):
    % if column < taps:
const float${L} w${column}_${half} = ${lib.memory.load("float", L, f"w + {column * lanes + L * half}")};
    % endif
<% inputs = f"x{column}_{half}" %>\
const float${L} ${inputs} = ${lib.memory.load("float", L, f"from{column} + {L * half}")};
    % for p in (it for it in range(pixels) if 0 <= column - it * stride < taps):
sum${p}_${half} = ${fn.simd.multiply_add(L)}(sum${p}_${half}, ${inputs}, w${column - p * stride}_${half});
    % endfor
% endfor
</%def>
const int first_strip = item * block_strips;
const int end_strip = strips - first_strip < block_strips ? strips : first_strip + block_strips;
int out_x = first_strip % row_strips * ${pixels}, out_y = first_strip / row_strips % out_height;
int image = first_strip / row_strips / out_height;
const ptrdiff_t next_row = dilation_y * (ptrdiff_t)width * filters;
for (int strip = first_strip; strip < end_strip; strip++) {
    const int top = out_y * stride_y - pad_y, left = out_x * ${stride} - pad_x;
    int first_tap = 0, end_tap = taps_y;
    while (first_tap < end_tap && top + first_tap * dilation_y < 0) first_tap++;
    while (first_tap < end_tap && top + (end_tap - 1) * dilation_y >= height) end_tap--;
    // Volatile, or the compiler writes the loop below out for many of its values.
    const volatile uint inside = ${" | ".join(f"((uint)(left + {it}) < (uint)width) << {it}" for it in columns)};
    __global const float *const corner = x + ((image * height + top) * (ptrdiff_t)width + left) * filters;
    const ptrdiff_t first_at = ((image * out_height + out_y) * (ptrdiff_t)out_width + out_x) * filters;
    // The last vector overlaps the one before it.
    #pragma nounroll
    for (ptrdiff_t next = 0; next < filters; next += ${N}) {
        const ptrdiff_t channel = next < filters - ${N} ? next : filters - ${N};
        __global const float *w = weights + (next * taps_y + first_tap * ${lanes}) * ${taps};
        __global const float *row = corner + first_tap * next_row + channel;
        float${L} ${", ".join(f"sum{p}_{half} = 0.0f" for p in P for half in halves)};
        #pragma nounroll
        for (int tap_y = first_tap; tap_y < end_tap; tap_y++, row += next_row, w += ${lanes * taps}) {
            const uint has = inside;
% for column in columns:
            __global const float *const from${column} = has & ${1 << column} ? row + ${column}L * filters : zeros;
% endfor
% for half in halves:
            ${add_row(half)}
% endfor
        }
        ${lib.formula.per_channel(formula, N, "channel")}
% for p in P:
<% sums = f"(float{N})({', '.join(f'sum{p}_{half}' for half in halves)})" %>\
        if (out_x + ${p} < out_width) ${lib.formula.store(formula, N, f"first_at + {p}L * filters + channel", sums)}
% endfor
    }
    if ((out_x += ${pixels}) >= out_width) {
        out_x = 0;
        if (++out_y == out_height) {
            out_y = 0;
            image++;
        }
    }
}
