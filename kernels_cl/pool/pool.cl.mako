## Reduces a window, for a vector of channels at a time. `unrolled` is the window's size, or None.
## An image of one channel has no such vectors. With a `plane_stride` along its rows, the
## columns whose windows are whole go sixteen at a time instead.
<%namespace name="sweep" file="/lib/sweep.cl.mako"/>
<%
    N = Lanes(lanes)
    aligned = not (whole_rows or tail)
%>
## Declares the window's range along one axis, within the image, and the offset of each unrolled tap.
<%def name="clip(axis, size, taps, pitch)">
const int origin_${axis} = out_${axis} * stride_${axis} - pad_${axis};
const int first_${axis} = origin_${axis} < 0 ? 0 : origin_${axis};
const int end_${axis} = origin_${axis} + taps_${axis} < ${size} ? origin_${axis} + taps_${axis} : ${size};
% for tap in range(taps):
const int at_${axis}${tap} = (first_${axis} + ${tap} < end_${axis} ? first_${axis} + ${tap} : first_${axis}) * ${pitch};
% endfor
</%def>
<%def name="include(N, offset, count, aligned)">
<% elements = lib.memory.load(ctype(dtypes["x"]), N, f"source + {offset}", count, aligned=aligned) %>
${lib.reducer.include(reducer, N, "total", lib.reducer.term(reducer, N, elements))}
</%def>
<%def name="outcome(N)">
<% R = register(reducer.result) %>\
const ${R}${N} reduced = ${lib.reducer.outcome(reducer, N, "total")};
% if not average:
const ${R}${N} result = reduced;
% elif R == "float":
const float${N} result = reduced * reciprocal;
% else:
const int${N} result = ${fn.reducer.rounded_mean(N, R)}(reduced, (int${N})(covered), (float${N})(reciprocal));
% endif
</%def>
<%def name="sixteen_columns(stride)">
<% T, N = ctype(dtypes["x"]), Lanes(16) %>\
if (origin_x >= 0 && origin_x + taps_x + ${16 * stride - 1} <= width && out_x + 16 <= out_width) {
    ${ctype(reducer.accumulator)}16 total = ${lib.reducer.identity(reducer, N)};
    for (int in_y = first_y; in_y < end_y; in_y++)
        #pragma nounroll
        for (int in_x = origin_x; in_x < end_x; in_x++) {
            __global const ${T} *source = x + (image * height + in_y) * width + in_x;
<% parts = [lib.memory.load(T, N, f"source + {16 * it}") + ".even" * (stride - 1) for it in range(stride)] %>\
            ${lib.reducer.include(reducer, N, "total", lib.reducer.term(reducer, N, f"({T}16)({', '.join(parts)})"))}
        }
    ${outcome(N)}
    ${lib.formula.finish(formula, N, "row * out_width + out_x", "0", "result")}
    out_x += 15;
    continue;
}
</%def>
<%sweep:rows>
    ${clip("y", "height", unrolled[0] if unrolled else 0, "width * depth")}
    <%sweep:columns>
        ${clip("x", "width", unrolled[1] if unrolled else 0, "depth")}
        % if average:
        const int covered = ${unrolled[0] * unrolled[1] if unrolled else "(end_y - first_y) * (end_x - first_x)"};
        const float reciprocal = 1.0f / covered;
        % endif
        % if plane_stride:
        ${sixteen_columns(plane_stride)}
        % endif
        <%sweep:channels args="count">
            __global const ${ctype(dtypes["x"])} *source = x + image * height * width * depth + channel;
            ${ctype(reducer.accumulator)}${N} total = ${lib.reducer.identity(reducer, N)};
            % if unrolled:
                % for tap in range(unrolled[0] * unrolled[1]):
            ${include(N, f"at_y{tap // unrolled[1]} + at_x{tap % unrolled[1]}", count, aligned)}
                % endfor
            % else:
            for (int in_y = first_y; in_y < end_y; in_y++)
                for (int in_x = first_x; in_x < end_x; in_x++)
                    ${include(N, "(in_y * width + in_x) * depth", count, aligned)}
            % endif
            ${outcome(N)}
            ${lib.formula.finish(formula, N, "(row * out_width + out_x) * depth + channel", "channel", "result", count, aligned)}
        </%sweep:channels>
    </%sweep:columns>
</%sweep:rows>
