## Steps that are the same in every register type. Integer operands must not overflow.

<%def name="add(N, a, b)">${a} + ${b}</%def>
<%def name="subtract(N, a, b)">${a} - ${b}</%def>
<%def name="multiply(N, a, b)">${a} * ${b}</%def>

## Not OpenCL's clamp, which PoCL 3.0 does not inline. A NaN passes through, as in the reference.
<%def name="clamp(N, x, low, high)">
${high} < (${x} < ${low} ? ${low} : ${x}) ? ${high} : (${x} < ${low} ? ${low} : ${x})
</%def>

## The same for floats on a GPU.
<%def name="clamp_each_lane(N, x, low, high)">
${lib.lanes.each("float", N, lib["primitives/basic"].clamp(Lanes(1), "{0}", "{1}", "{2}"), x, low, high)}
</%def>

## C's conversion to the register type `to`.
<%def name="convert(N, x, to)">${lib.memory.convert(to, N, x)}</%def>
