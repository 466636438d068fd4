## Double division on devices that lack it. A number is its IEEE bits in a ulong: zero, or positive and normal.

<%def name="significand(x)">(${x} ? (${x} & 0xfffffffffffffUL) | (1UL << 52) : 0UL)</%def>

## x / 2^bits, ties to even, for `bits` in [0, 63].
<%def name="shift_rounding(name)">
INLINE ulong ${name}(const ulong x, const int bits)
{
    return bits ? (x + (1UL << (bits - 1)) - 1 + ((x >> bits) & 1)) >> bits : x;
}
</%def>

<%def name="from_float(name)">
INLINE ulong ${name}(const float x)
{
    return x < FLT_MIN ? 0UL : ((ulong)as_uint(x) << 29) + (896UL << 52);
}
</%def>

## The result must be a normal float.
<%def name="to_float(name)">
INLINE float ${name}(const ulong x)
{
    return as_float((uint)${fn.binary64.shift_rounding()}(x - (896UL << 52), 29));
}
</%def>

<%def name="divide(name)">
INLINE ulong ${name}(const ulong a, const ulong b)
{
    const long divisor = ${lib.binary64.significand("b")};
    long rest = ${lib.binary64.significand("a")}, signed_digits = 0;
    // Long division. A float guesses each digit to within two, and the exact rest makes up for that.
    const float inverse = 1.0f / (int)(divisor >> 24);
% for bits in (19, 19, 18):
    {
        const long digit = (int)((int)(rest >> 24) * 0x1p${bits}f * inverse);
        rest = ((ulong)rest << ${bits}) - (ulong)digit * divisor;
        signed_digits = signed_digits * ${1 << bits} + digit;
    }
% endfor
    const int missing = (rest >= divisor) - (rest < 0) - (rest < -divisor);
    const ulong digits = signed_digits + missing;
    rest -= missing * divisor;
    const int carry = digits >> 56, exponent = (int)(a >> 52) - (int)(b >> 52) + 1021 + carry;
    // The significand's leading bit adds one to the exponent.
    return a ? ((ulong)exponent << 52) + ${fn.binary64.shift_rounding()}(digits | (rest != 0), 3 + carry) : 0UL;
}
</%def>
