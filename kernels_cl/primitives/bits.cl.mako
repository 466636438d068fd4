## Steps on the bits of integers.

## The count is clamped to the bits of the NumPy dtype `element`.
<%def name="shift_right(N, x, count, element)">
<% V = f"{register(element)}{N}" %>\
${x} >> (${lib["primitives/basic"].clamp(N, count, f"({V})(0)", f"({V})({bits_of(element) - 1})")})
</%def>

<%def name="joined(N, a, b, symbol)">${a} ${symbol} ${b}</%def>

## A count that is negative, or not below the bits of `element`, leaves only what the sign fills in.
<%def name="shifted(N, x, count, element, symbol)">
<%
    V, bits, is_arithmetic = f"{register(element)}{N}", bits_of(element), symbol == ">>" and element.kind == "i"
    moved = f"{x} >> {count}" if is_arithmetic else f"as_{V}(as_u{V}({x}) {symbol} as_u{V}({count}))"
    beyond = f"{x} >> {bits - 1}" if is_arithmetic else f"({V})(0)"
%>\
${lib["primitives/integer"].narrow(N, f"(as_u{V}({count}) < {bits} ? {moved} : {beyond})", element)}
</%def>
