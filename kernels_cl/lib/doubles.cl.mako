## IEEE arithmetic on any float64, as its bits in a ulong. `binary64.cl.mako` has shorter forms for positive numbers.
<%!
    INFINITE, NAN, SIGN = "0x7ff0000000000000UL", "0x7ff8000000000000UL", "(1UL << 63)"
%>

## Declares the digits and the exponent of a finite `x` above 0, which is `digits * 2^(exponent - 1085)`.
## The leading digit is bit 62.
<%def name="unpack(x)">
const ulong ${x}_stored = ${x} >> 52 ? ${lib.binary64.significand(x)} : ${x};
const int ${x}_shift = (int)clz(${x}_stored) - 1, ${x}_exponent = max((int)(${x} >> 52), 1) + 10 - ${x}_shift;
const ulong ${x}_digits = ${x}_stored << ${x}_shift;
</%def>

## x / 2^bits, whose last bit is set if anything was lost.
<%def name="sticky_shift(name)">
INLINE ulong ${name}(const ulong x, const int bits)
{
    return bits > 63 ? (ulong)(x != 0) : x >> bits | (x >> bits << bits != x);
}
</%def>

## The nearest float64 to `digits * 2^(exponent - 1085)`, for digits from 1 to 2^63 - 1.
<%def name="rounded(name)">
INLINE ulong ${name}(ulong digits, int exponent)
{
    const int shift = (int)clz(digits) - 1;
    exponent -= shift;
    if (exponent > 2046) return ${INFINITE};
    digits = ${fn.doubles.sticky_shift()}(digits << shift, max(1 - exponent, 0));
    return ((ulong)max(exponent - 1, 0) << 52) + ${fn.binary64.shift_rounding()}(digits, 10);
}
</%def>

<%def name="add(name)">
<% shifted = fn.doubles.sticky_shift() %>\
INLINE ulong ${name}(const ulong x, const ulong y)
{
    const ulong greater = x << 1 < y << 1 ? y : x, a = greater & LONG_MAX, b = (x ^ y ^ greater) & LONG_MAX;
    const bool cancels = (x ^ y) >> 63;
    if (a > ${INFINITE} || (b == ${INFINITE} && cancels)) return ${NAN};
    if (a == b && cancels) return 0;
    if (a == ${INFINITE} || !b) return greater;
    ${lib.doubles.unpack("a")}
    ${lib.doubles.unpack("b")}
    const ulong lesser = ${shifted}(b_digits, a_exponent - b_exponent + 1);
    return (greater ^ a) | ${fn.doubles.rounded()}((a_digits >> 1) + (cancels ? -lesser : lesser), a_exponent + 1);
}
</%def>

<%def name="multiply(name)">
INLINE ulong ${name}(const ulong x, const ulong y)
{
    const ulong a = max(x << 1, y << 1) >> 1, b = min(x << 1, y << 1) >> 1, sign = (x ^ y) & ${SIGN};
    if (a >= ${INFINITE}) return a > ${INFINITE} || !b ? ${NAN} : sign | a;
    if (!b) return sign;
    ${lib.doubles.unpack("a")}
    ${lib.doubles.unpack("b")}
    const ulong digits = mul_hi(a_digits, b_digits) | (a_digits * b_digits != 0);
    return sign | ${fn.doubles.rounded()}(digits, a_exponent + b_exponent - 1021);
}
</%def>

<%def name="is_less(name)">
INLINE bool ${name}(const ulong x, const ulong y)
{
    const long a = x & LONG_MAX, b = y & LONG_MAX;
    return (ulong)max(a, b) <= ${INFINITE} && (x >> 63 ? -a : a) < (y >> 63 ? -b : b);
}
</%def>

## sqrt(x^2 + y^2), to within a unit in the last place.
<%def name="magnitude(name)">
INLINE ulong ${name}(const ulong x, const ulong y)
{
    const ulong a = max(x << 1, y << 1) >> 1, b = min(x << 1, y << 1) >> 1;
    if (b == ${INFINITE}) return b;
    if (a >= ${INFINITE} || !b) return a;
    ${lib.doubles.unpack("a")}
    ${lib.doubles.unpack("b")}
    const ulong lesser = ${fn.doubles.sticky_shift()}(b_digits, a_exponent - b_exponent);
    const ulong square = mul_hi(a_digits, a_digits) + mul_hi(lesser, lesser);
    ulong root = 0;
    for (ulong bit = ${SIGN}; bit > 1; bit >>= 1)
        if (mul_hi(root | bit, root | bit) <= square) root |= bit;
    return ${fn.doubles.rounded()}(root >> 1, a_exponent + 1);
}
</%def>
