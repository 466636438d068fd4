## Integer division and powers, as C functions on N lanes.

## Dividing by 0, or the least integer by -1, traps on a CPU: both divide by 1 instead.
<%def name="divide(name, N, T, result)">
INLINE ${T}${N} ${name}(const ${T}${N} a, const ${T}${N} b)
{
    const ${T}${N} divisor = ((b == 0) | (b == -1)) ? (${T}${N})(1) : b;
    const ${T}${N} quotient = a / divisor, rest = a - quotient * divisor;
% if result == "rest":
    return rest;
% else:
    const ${T}${N} truncated = b == -1 ? as_${T}${N}(-as_u${T}${N}(a)) : quotient;
    return truncated${f" - ((rest != 0) & ((rest ^ b) < 0) & 1)" if result == "floored" else ""};
% endif
}
</%def>

## gemmlowp's 1 / (1 + x) for x in [0, 1), both with 31 fractional bits: three Newton steps with 29.
<%def name="one_over_one_plus(name, N)">
<% times = fn.fixedpoint.high_multiply(N) %>
INLINE int${N} ${name}(const int${N} x)
{
    const int${N} halved = (x >> 1) + (1 << 30);
    int${N} inverse = ${round(48 / 17 * 2**29)} + ${times}(halved, (int${N})(${round(-32 / 17 * 2**29)}));
    for (int pass = 0; pass < 3; pass++)
        inverse += ${times}(inverse, (1 << 29) - ${times}(halved, inverse)) * 4;
    return inverse < (1 << 30) ? inverse << 1 : (int${N})(INT_MAX);
}
</%def>

## a / b * multiplier * 2^(shift - 31) for 17-bit a and b, through the reference's fixed-point reciprocal.
<%def name="scaled_quotient(name, N)">
INLINE int${N} ${name}(int${N} a, int${N} b, const int${N} multiplier, const int${N} shift)
{
    a = b < 0 ? -a : a;
    b = b < 0 ? -b : b;
    const int${N} b_zeros = clz(b), a_room = clz(a ^ (a >> 31)) - 1;
    const int${N} fraction = as_int${N}(as_uint${N}(b) << as_uint${N}(b_zeros)) & INT_MAX;
    const int${N} inverse = ${fn.integers.one_over_one_plus(N)}(fraction);
    const int${N} ratio = ${fn.fixedpoint.high_multiply(N)}(as_int${N}(as_uint${N}(a) << as_uint${N}(a_room)), inverse);
    const int${N} exponent = shift - (31 - b_zeros) - a_room;
    return exponent < -31 ? (int${N})(0) : ${fn.fixedpoint.multiply_by_quantized_multiplier(N)}(ratio, multiplier, exponent);
}
</%def>

## Wraps on overflow. With a negative exponent, it is the true power, truncated.
<%def name="whole_power(name, N, T)">
INLINE ${T}${N} ${name}(const ${T}${N} base, const ${T}${N} exponent)
{
    u${T}${N} result = 1, square = as_u${T}${N}(base);
    for (int bit = 0; bit < ${63 if T == "long" else 31}; bit++, square *= square)
        result = (exponent >> bit & 1) != 0 ? result * square : result;
    return (exponent < 0) & (base * base != 1) ? (${T}${N})(0) : as_${T}${N}(result);
}
</%def>
