## Between floats and the bits of float16, bfloat16 or 8-bit floats, in registers. vload_half and vstore_half work
## only on memory. `form` is a FloatFormat.

<%def name="to_float(name, N, form)">
INLINE float${N} ${name}(const int${N} x)
{
% if form.rebias:
    const int${N} magnitude = x & ${form.sign - 1}, normal = (magnitude << ${form.dropped}) + ${form.rebias};
    const int${N} subnormal = as_int${N}(${lib.memory.convert("float", N, "magnitude")} * 0x1p${form.least_exponent}f);
    const int${N} bits = magnitude < ${1 << form.fraction_bits} ? subnormal : magnitude < ${form.overflow} ? normal : normal | 0x7f800000;
    return as_float${N}(as_uint${N}(bits) | as_uint${N}(x & ${form.sign}) << ${32 - form.bits});
% else:
    return as_float${N}(as_uint${N}(x) << ${form.dropped});
% endif
}
</%def>

## To nearest, ties to even.
<%def name="from_float(name, N, form)">
<% beyond = (form.overflow << form.dropped) + form.rebias %>
INLINE int${N} ${name}(const float${N} x)
{
    const int${N} magnitude = as_int${N}(x) & INT_MAX;
    // The bound overflows by itself.
    const int${N} bounded = magnitude < ${beyond} ? magnitude : (int${N})(${beyond});
    const int${N} normal = (bounded - ${form.rebias} + ${(1 << form.dropped - 1) - 1} + ((bounded >> ${form.dropped}) & 1)) >> ${form.dropped};
    int${N} bits = magnitude <= 0x7f800000 ? normal : (int${N})(${form.nan});
% if form.rebias:
    // Floats from this one on are as far apart as the subnormal numbers, so the addition rounds.
    const float coarse = 0x1p${form.least_exponent + 23}f;
    const int${N} subnormal = as_int${N}(as_float${N}(bounded) + coarse) - as_int(coarse);
    bits = magnitude < ${form.rebias + (1 << 23)} ? subnormal : bits;
% endif
    return bits | ((as_int${N}(x) >> ${32 - form.bits}) & ${form.sign});
}
</%def>
