## Steps on floats.

<%def name="builtin(N, *operands, called)">${called}(${", ".join(operands)})</%def>

## The device's own division, which may be 2.5 ulp off.
<%def name="divide(N, a, b)">${a} / ${b}</%def>

## A CPU's division and square root are correctly rounded already.
<%def name="settle_quotient(N, estimate, a, b)">
${estimate if target.is_cpu else f"{fn.rounding.quotient(N)}({estimate}, {a}, {b})"}
</%def>

<%def name="settle_root(N, estimate, x)">
${estimate if target.is_cpu else f"{fn.rounding.root(N)}({estimate}, {x})"}
</%def>

<%def name="round_within(N, x, low, high)">${fn.rounding.round_within(N)}(${x}, ${low}, ${high})</%def>

<%def name="nearest_code(N, x, zero, bounds)">${fn.rounding.nearest_code(N, *bounds)}(${x}, ${zero})</%def>

<%def name="hard_swish(N, x)">${fn.curves.hard_swish(N)}(${x})</%def>
<%def name="logistic(N, x)">${fn.curves.logistic(N)}(${x})</%def>
<%def name="gelu(N, x, approximate)">${fn.curves.gelu(N, approximate)}(${x})</%def>

<%def name="negate(N, x)">-${x}</%def>

<%def name="sign_bit(N, x)">${lib.memory.convert("float", N, f"as_uint{N}({x}) >> 31")}</%def>

<%def name="of_unsigned(N, x)">${lib.memory.convert("float", N, f"as_ulong{N}({x})")}</%def>

<%def name="truncate(N, x, element)">${fn.rounding.truncate(N, element)}(${x})</%def>

<%def name="or_nan(N, x, other)">${other} != ${other} ? ${other} : ${x}</%def>

<%def name="round_to_even(N, x)">${fn.rounding.to_even(N)}(${x})</%def>
<%def name="error_function(N, x)">${fn.curves.error_function(N)}(${x})</%def>
<%def name="hyperbolic_tangent(N, x)">${fn.curves.hyperbolic_tangent(N)}(${x})</%def>
