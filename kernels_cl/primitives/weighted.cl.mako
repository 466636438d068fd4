## Steps peculiar to the operators with weights.

## round(x * scale) as double arithmetic gives it, for scale = mantissa * 2^(shift - 109). Beyond 2^17 it saturates.
<%def name="double_product(name, N)">
<% U = f"ulong{N}" %>\
INLINE int${N} ${name}(const long${N} x, const long${N} mantissa, const int${N} shift)
{
    const long${N} sign = x >> 63;
    const ${U} left = ${lib.memory.convert("ulong", N, "shift")};
    const ${U} magnitude = as_${U}(x ^ sign) - as_${U}(sign), most = (${U})(1UL << 63) >> left;
    const ${U} a = (magnitude < most ? magnitude : most) << left, b = as_${U}(mantissa);

    // The upper 96 bits of the product. Its binary point lies above bit 44 of `high`.
    const ulong word = 0xffffffffUL;
    const ${U} cross = (a >> 32) * (b & word) + (((a & word) * (b & word)) >> 32);
    const ${U} middle = (a & word) * (b >> 32) + (cross & word);
    const ${U} high = (a >> 32) * (b >> 32) + (cross >> 32) + (middle >> 32);

    // Rounding to 53 bits lifts a product that is within half a unit of a tie onto it.
    const float${N} quarters = ${lib.memory.convert("float", N, lib.memory.convert("int", N, "high >> 43"))};
    const int${N} leading_bit = ${lib.memory.convert("int", N, f"as_float{N}(as_int{N}(quarters) & 0x7f800000)")};
    const ${U} carry = ((middle & word) + (${lib.memory.convert("ulong", N, "leading_bit")} << 22)) >> 32;
    const long${N} rounded = as_long${N}((high + carry + (1UL << 44)) >> 45);
    return ${lib.memory.convert("int", N, "(rounded ^ sign) - sign")};
}
</%def>

## The same for sums of 32 bits. A CPU's own doubles take half the instructions.
<%def name="double_product_of_ints(name, N)">
INLINE int${N} ${name}(const int${N} x, const long${N} mantissa, const int${N} shift)
{
% if target.is_cpu:
<% D = f"double{N}" %>\
#ifdef cl_khr_fp64
    // The mantissa's leading bit carries into the exponent. Without that bit, every product rounds to 0.
    const long${N} exponent = ${lib.memory.convert("long", N, "shift + 976")} << 52;
    const long${N} scale = (as_long${N}(as_ulong${N}(mantissa) >> 11) + exponent) & (mantissa >> 63);
    const ${D} product = ${lib.memory.convert("double", N, "x")} * as_${D}(scale), most = 0x1p17;
    const ${D} nudged = product + as_${D}((as_long${N}(product) & LONG_MIN) | as_long(0x1.fffffffffffffp-2));
    const ${D} below = nudged < most ? nudged : most;
    return ${lib.memory.convert("int", N, "below > -most ? below : -most")};
#endif
% endif
    return ${fn["primitives/weighted"].double_product(N)}(${lib.memory.convert("long", N, "x")}, mantissa, shift);
}
</%def>

## x * multiplier / 2^right, ties toward +infinity. Beyond 2^30 it saturates.
<%def name="wide_product(name, N)">
INLINE int${N} ${name}(const long${N} x, const int${N} multiplier, const int${N} right)
{
    const long${N} product = as_long${N}(as_ulong${N}(x) * ${lib.memory.convert("ulong", N, "multiplier")});
    const long${N} most = (long${N})(1L << 30);
    const long${N} rounded = ((product >> ${lib.memory.convert("long", N, "right - 1")}) + 1L) >> 1;
    return ${lib.memory.convert("int", N, lib["primitives/basic"].clamp(N, "rounded", "-most", "most"))};
}
</%def>

<%def name="scale_as_double(N, x, mantissa, shift, wide)">
<% weighted = fn["primitives/weighted"] %>\
${(weighted.double_product if wide else weighted.double_product_of_ints)(N)}(${x}, ${mantissa}, ${shift})
</%def>

<%def name="scale_wide(N, x, multiplier, right)">
${fn["primitives/weighted"].wide_product(N)}(${lib.memory.convert("long", N, x)}, ${multiplier}, ${right})
</%def>
