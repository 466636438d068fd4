## Steps that divide. None traps on a zero divisor, which the operator reports through a fault.

## `result` is the "truncated" or "floored" quotient, or the "rest" of the truncated one.
<%def name="integer(N, a, b, result, element)">
${lib["primitives/integer"].narrow(N, f"{fn.integers.divide(N, register(element), result)}({a}, {b})", element)}
</%def>

<%def name="scaled(N, a, b, multiplier, shift)">
${fn.integers.scaled_quotient(N)}(${a}, ${b}, ${multiplier}, ${shift})
</%def>

## The floor of the true a / b, whose nearest float may have been rounded up to a whole number.
<%def name="float_floor(N, nearest, a, b)">
((floor(${nearest}) == ${nearest}) & (fma(-${nearest}, ${b}, ${a}) * sign(${b}) < 0.0f)) ? floor(${nearest} - 1.0f) : floor(${nearest})
</%def>

## A remainder with the divisor's sign, from one with the dividend's.
<%def name="toward_divisor(N, rest, b, element)">
${rest} + (((${rest} < 0) & (${b} > 0)) | ((${rest} > 0) & (${b} < 0)) ? ${b} : (${register(element)}${N})(0))
</%def>

<%def name="unsigned(N, a, b, symbol)">
as_long${N}(as_ulong${N}(${a}) ${symbol} as_ulong${N}(${b} == 0 ? (long${N})(1) : ${b}))
</%def>
