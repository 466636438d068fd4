## Resizes a vector of channels at a time. Output columns that lie between the same two inputs form a run,
## for which the corners are loaded and weighted vertically once.
<%namespace name="sweep" file="/lib/sweep.cl.mako"/>
<%
    N, one, element, blend = Lanes(lanes), Lanes(1), dtypes["x"], lib["resize/blend"]
    aligned = not (whole_rows or tail)
    # Halves are floats here, unless the task only moves their bits.
    is_float = any(line.kind == "result" and register(line.dtype) == "float" for line in formula) and element.kind == "f"
    R, W = ("float", "float") if is_float else (register(element), blend.weighed(method, element))

    def loaded(count):
        load, stored = (lib.memory.load_wide, "x") if is_float else (lib.memory.read, element)
        read = lambda v, h: load(stored, N, f"{v} + {h} + channel", count, aligned)
        return lambda v, h: f"const {W}{N} {v}_{h} = {lib.memory.convert(W, N, read(v, h))}"
%>
<%sweep:rows>
    const int4 vertical = ((__global const int4 *)row_table)[out_y];
    __global const ${ctype(element)} *top = x + image * image_size + vertical.s0;
    __global const ${ctype(element)} *bottom = x + image * image_size + vertical.s1;
    const ${W} down = ${blend.fraction(method, W, one, "vertical.s3")};
    ## Never a step back. The table has none, but llvmpipe miscompiles a loop that advances by a load alone.
    <%sweep:columns following="column_table[4 * out_x + 2] > out_x ? column_table[4 * out_x + 2] : out_x + 1">
        const int4 horizontal = ((__global const int4 *)column_table)[out_x];
        const int left = horizontal.s0, right = horizontal.s1;
        const int end_x = ${"horizontal.s2" if whole_rows else "out_x + 1"};
        <%sweep:channels args="count">
            ${blend.each_corner(method, loaded(count))}
            ${blend.vertically(method, bits, W, R, N)}
            ${lib.formula.per_channel(formula, N, "channel", count)}
            for (int column = out_x; column < end_x; column++) {
                const ${W} across = ${blend.fraction(method, W, one, "column_table[4 * column + 3]")};
                ${blend.horizontally(method, bits, W, R, N)}
                ${lib.formula.store(formula, N, "(row * out_width + column) * depth + channel", "blend", count, aligned)}
            }
        </%sweep:channels>
    </%sweep:columns>
</%sweep:rows>
