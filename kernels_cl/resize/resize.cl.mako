## Resizes a vector of channels at a time. Output columns that lie between the same two inputs form a run,
## for which the corners are loaded and weighted vertically once. `method` is one of:
##   nearest    no arithmetic
##   fixed      integers, with fractions of `bits` bits
##   separable  floats, blended along one axis and then the other; bytes by differences, which are exact for them
##   corners    floats, in the reference's order of operations, on which a byte's rounding may depend
<%namespace name="sweep" file="/lib/sweep.cl.mako"/>
<%
    N, element = Lanes(lanes), dtypes["x"]
    aligned = not (whole_rows or tail)
    R = register(element)
    W = {"nearest": R, "fixed": "int" if element.itemsize == 1 else "long"}.get(method, "float")
    F = "int" if method == "fixed" else "float"
    half = " + 0.5f" if R == "int" else ""
    is_real = method == "separable" and R == "float"
    corners = [(v, h) for v in ("top", "bottom") for h in ("left", "right")][: 1 if method == "nearest" else 4]
%>
<%sweep:rows>
    const int4 vertical = ((__global const int4 *)row_table)[out_y];
    __global const ${ctype(element)} *top = x + image * image_size + vertical.s0;
    __global const ${ctype(element)} *bottom = x + image * image_size + vertical.s1;
    const ${W} down = as_${F}(vertical.s3);
    ## Never a step back. The table has none, but llvmpipe miscompiles a loop that advances by a load alone.
    <%sweep:columns following="column_table[4 * out_x + 2] > out_x ? column_table[4 * out_x + 2] : out_x + 1">
        const int4 horizontal = ((__global const int4 *)column_table)[out_x];
        const int left = horizontal.s0, right = horizontal.s1;
        const int end_x = ${"horizontal.s2" if whole_rows else "out_x + 1"};
        <%sweep:channels args="count">
            % for v, h in corners:
            ${W}${N} ${v}_${h} = ${lib.memory.convert(W, N, lib.memory.read(element, N, f"{v} + {h} + channel", count, aligned))};
            % endfor
            % if method == "corners":
            top_left *= 1.0f - down;
            top_right *= 1.0f - down;
            bottom_left *= down;
            bottom_right *= down;
            % elif is_real:
            // Weights, since a difference of floats can overflow, and that of infinities is NaN.
            const float${N} at_left = top_left * (1.0f - down) + bottom_left * down;
            const float${N} at_right = top_right * (1.0f - down) + bottom_right * down;
            % elif method != "nearest":
<% one = f" * {1 << bits}" if method == "fixed" else "" %>\
            const ${W}${N} at_left = top_left${one} + (bottom_left - top_left) * down;
            const ${W}${N} slope = top_right${one} + (bottom_right - top_right) * down - at_left;
            const ${W}${N} start = at_left${one or half};
            % endif
            ${lib.formula.per_channel(formula, N, "channel", count)}
            for (int column = out_x; column < end_x; column++) {
                const ${W} across = as_${F}(column_table[4 * column + 3]);
                % if method == "nearest":
                const ${W}${N} blend = top_left;
                % elif method == "fixed":
                const ${W}${N} exact = start + slope * across;
                const ${W}${N} blend = (exact + ${1 << 2 * bits - 1} + (exact >> ${31 if W == "int" else 63})) >> ${2 * bits};
                % elif is_real:
                const float${N} blend = at_left * (1.0f - across) + at_right * across;
                % elif method == "separable":
                const ${W}${N} blend = start + slope * across;
                % else:
                const ${W}${N} blend = top_left * (1.0f - across) + bottom_left * (1.0f - across)
                    + top_right * across + bottom_right * across${half};
                % endif
                ${lib.formula.store(formula, N, "(row * out_width + column) * depth + channel", lib.memory.convert(R, N, "blend"), count, aligned)}
            }
        </%sweep:channels>
    </%sweep:columns>
</%sweep:rows>
