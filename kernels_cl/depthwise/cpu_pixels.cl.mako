## For floats. A work-item takes a block of output pixels, and finishes each before the next. That loads the
## weights again for every pixel, but goes through memory in order, which suits tensors beyond the L2 cache.
<%
    N = Lanes(lanes)
    all_taps = [(tap_y, tap_x) for tap_y in range(taps[0]) for tap_x in range(taps[1])]
%>
const int first_pixel = item * block_pixels;
const int end_pixel = pixels - first_pixel < block_pixels ? pixels : first_pixel + block_pixels;
int out_x = first_pixel % out_width, out_y = first_pixel / out_width % out_height;
int image = first_pixel / out_width / out_height;
for (int pixel = first_pixel; pixel < end_pixel; pixel++) {
% for tap_y in range(taps[0]):
    const int y${tap_y} = out_y * stride_y - pad_y + ${tap_y} * dilation_y;
% endfor
% for tap_x in range(taps[1]):
    const int x${tap_x} = out_x * stride_x - pad_x + ${tap_x} * dilation_x;
% endfor
% for index, (tap_y, tap_x) in enumerate(all_taps):
    __global const float *from${index} = (uint)y${tap_y} < (uint)height && (uint)x${tap_x} < (uint)width
        ? x + ((image * height + y${tap_y}) * width + x${tap_x}) * filters : zeros;
% endfor
    __global const float *w = weights;
    // The last vector overlaps the one before it.
    #pragma nounroll
    for (ptrdiff_t next = 0; next < filters; next += ${N}, w += ${lanes * len(all_taps)}) {
        const ptrdiff_t channel = next < filters - ${N} ? next : filters - ${N};
        float${N} sums = 0;
% for index in range(len(all_taps)):
<% inputs, factors = (lib.memory.load("float", N, it) for it in (f"from{index} + channel", f"w + {index * lanes}")) %>\
        sums = ${fn.simd.multiply_add(N)}(sums, ${inputs}, ${factors});
% endfor
        ${lib.formula.finish(formula, N, "(ptrdiff_t)pixel * filters + channel", "channel", "sums")}
    }
    if (++out_x == out_width) {
        out_x = 0;
        if (++out_y == out_height) {
            out_y = 0;
            image++;
        }
    }
}
