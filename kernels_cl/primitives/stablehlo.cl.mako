## Steps that only StableHLO's operators take.

<%def name="common_bits(N, a, b)">${a} & ${b}</%def>

<%def name="if_less_unsigned(N, a, b, then, otherwise)">
as_ulong${N}(${a}) < as_ulong${N}(${b}) ? ${then} : ${otherwise}
</%def>

## `element` is the NumPy dtype whose range the result wraps into.
<%def name="shift_left(N, x, count, element)">
<%
    V = f"{register(element)}{N}"
    bits, places = f"as_u{V}({x})", f"as_u{V}({count})"
    shifted = f"as_{V}({places} < (u{V})({bits_of(element)}) ? {bits} << {places} : (u{V})(0))"
%>\
${lib["primitives/integer"].narrow(N, shifted, element)}
</%def>

<%def name="on_doubles(N, a, b, operation)">
<%
    if operation in ("add", "multiply"):
        pattern = getattr(fn.doubles, operation)() + "({0}, {1})"
    else:
        order = "{0}, {1}" if operation == "maximum" else "{1}, {0}"
        pattern = f"({fn.doubles.is_less()}({order}) ? {{1}} : {{0}})"
%>\
${lib.lanes.each("long", N, pattern, a, b)}
</%def>
