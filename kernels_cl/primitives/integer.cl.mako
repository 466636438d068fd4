## Steps on integers. `element` is the NumPy dtype whose range a result wraps into.

## The low bits of a register, as a value of `element`.
<%def name="narrow(N, x, element)">
${lib.memory.extended(element, lib.memory.convert(register(element), N, lib.memory.convert(ctype(element), N, x)))}
</%def>

## Signed overflow is undefined in C, so this goes through unsigned numbers.
<%def name="wrapping(N, a, b, operation, element)">
<%
    V = f"{register(element)}{N}"
    symbol = {"add": "+", "subtract": "-", "multiply": "*"}[operation]
%>
${lib["primitives/integer"].narrow(N, f"as_{V}(as_u{V}({a}) {symbol} as_u{V}({b}))", element)}
</%def>

<%def name="saturating_add(N, a, b)">add_sat(${a}, ${b})</%def>
<%def name="saturating_negate(N, x)">sub_sat((int${N})(0), ${x})</%def>

## `terms` alternate between an operand and its factor.
<%def name="linear(N, offset, shift, *terms)">
(${" + ".join(f"{x} * {factor}" for x, factor in zip(terms[::2], terms[1::2]))} + ${offset}) >> ${shift}
</%def>

## `fixedpoint.multiply` for a left shift that cannot overflow.
<%def name="scale_up(N, x, multiplier, left)">
${fn.fixedpoint.high_multiply(N)}(as_int${N}(as_uint${N}(${x}) << as_uint${N}(${left})), ${multiplier})
</%def>

<%def name="rounding_shift(N, x, right)">${fn.fixedpoint.rounding_divide_by_pot(N)}(${x}, ${right})</%def>

<%def name="negate(N, x, element)">
${lib["primitives/integer"].wrapping(N, f"({register(element)}{N})(0)", x, "subtract", element)}
</%def>

<%def name="whole_power(N, base, exponent, element)">
${lib["primitives/integer"].narrow(N, f"{fn.integers.whole_power(N, register(element))}({base}, {exponent})", element)}
</%def>
