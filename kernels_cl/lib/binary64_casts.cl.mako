## Casts to and from the bits of any float64 number, in integer arithmetic. Rounding is to nearest, ties to even.

## magnitude * 2^exponent, which must be zero or a normal number.
<%def name="packed(name)">
INLINE long ${name}(const bool negative, const ulong magnitude, const int exponent)
{
    const int zeros = clz(magnitude | 1);
    const ulong digits = magnitude << zeros;
    // The significand's leading bit adds one to the exponent.
    const ulong bits = ((ulong)(exponent - zeros + 1085) << 52) + ${fn.binary64.shift_rounding()}(digits >> 1 | (digits & 1), 10);
    return as_long((ulong)negative << 63 | (magnitude ? bits : 0UL));
}
</%def>

<%def name="of_integer(name, signed)">
static long ${name}(const long x)
{
    // Not `x < 0`, which Rusticl gets wrong for a widened int.
    const ulong sign = ${"as_ulong(x >> 63)" if signed else "0"};
    return ${fn.binary64_casts.packed()}(sign & 1, (as_ulong(x) ^ sign) - sign, 0);
}
</%def>

<%def name="widened(name)">
static long ${name}(const float x)
{
    const ulong bits = as_uint(x), fraction = bits & 0x7fffff;
    const int exponent = (bits >> 23) & 255;
    if (exponent == 255) return as_long(bits >> 31 << 63 | 0x7ffUL << 52 | fraction << 29);
    return ${fn.binary64_casts.packed()}(bits >> 31, exponent ? fraction | 0x800000 : fraction, exponent ? exponent - 150 : -149);
}
</%def>

<%def name="narrowed(name)">
static float ${name}(const long x)
{
    const ulong magnitude = x & LONG_MAX;
    const int exponent = (int)(magnitude >> 52) - 896;
    const int dropped = exponent > 0 ? 29 : exponent > -33 ? 30 - exponent : 63;
    uint bits = ${fn.binary64.shift_rounding()}(${lib.binary64.significand("magnitude")}, dropped);
    if (exponent > 254) bits = magnitude > 0x7ffUL << 52 ? 0x7fc00000 : 0x7f800000;
    else if (exponent > 0) bits += (exponent - 1) << 23;
    return as_float((uint)(x < 0) << 31 | bits);
}
</%def>

## Toward zero, saturated to the NumPy dtype `element`. A NaN gives the greatest value, as in the reference.
<%def name="truncated(name, element)">
<% greatest = 2 ** (bits_of(element) - (kind_of(element) == "i")) - 1 %>
static ${register(element)} ${name}(const long x)
{
    const ulong magnitude = x & LONG_MAX, digits = ${lib.binary64.significand("magnitude")} << 11;
    const int exponent = (int)(magnitude >> 52) - 1023;
    const ulong whole = exponent < 0 ? 0UL : exponent > 63 ? ULONG_MAX : digits >> (63 - exponent);
    const bool negative = x < 0 && magnitude <= 0x7ffUL << 52;
    const ulong limit = negative ? ${greatest + 1 if kind_of(element) == "i" else 0}UL : ${greatest}UL;
    const ulong bounded = whole < limit ? whole : limit;
    return as_long(negative ? -bounded : bounded);
}
</%def>
