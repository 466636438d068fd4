## Resizes images of very few channels, with vectors along their rows of `length` elements. A work-item takes
## `span` rows. It goes down each strip of them, and gathers the corners anew only where the input rows change.
## The last strip overlaps the one before.
<%
    N, one, element, blend = Lanes(lanes), Lanes(1), dtypes["x"], lib["resize/blend"]
    R, W = register(element), blend.weighed(method, element)

    def gathered(v, h):
        elements = ", ".join(lib.memory.first(element, f"(x + {v} + {h}[{it}])") for it in range(lanes))
        return f"{v}_{h} = {lib.memory.convert(W, N, f'({R}{N})({elements})')}"
%>
const int first_row = item * span, end_row = rows - first_row < span ? rows : first_row + span;
for (int next = 0; next < length; next += ${lanes}) {
    const int strip = next < length - ${lanes} ? next : length - ${lanes};
    __global const int *const left = column_table + strip, *const right = left + length;
    const ${W}${N} across = ${blend.fraction(method, W, N, lib.memory.load("int", N, "right + length"))};
    ${blend.each_corner(method, lambda v, h: f"{W}{N} {v}_{h} = 0")}
    int image = first_row / out_height, out_y = first_row % out_height;
    ptrdiff_t top = -1, bottom = -1;
    #pragma nounroll
    for (int row = first_row; row < end_row; row++) {
        const int4 vertical = ((__global const int4 *)row_table)[out_y] + (int4)(image, image, 0, 0) * image_size;
        if (vertical.s0 != top || vertical.s1 != bottom) {
            top = vertical.s0;
            bottom = vertical.s1;
            ${blend.each_corner(method, gathered)}
        }
        const ${W} down = ${blend.fraction(method, W, one, "vertical.s3")};
        ${blend.vertically(method, bits, W, R, N)}
        ${blend.horizontally(method, bits, W, R, N)}
        ${lib.memory.write(element, N, "y + row * length + strip", "blend")}
        if (++out_y == out_height) {
            out_y = 0;
            image++;
        }
    }
}
