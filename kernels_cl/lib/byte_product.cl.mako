## An 8-bit MUL in 16-bit lanes. kernels/cpu/byte_products.py finds its numbers, and proves them exact.

<%def name="high_half(name, N)">
INLINE ushort${N} ${name}(const ushort${N} a, const ushort${N} b)
{
% if N == 16:
#ifdef __AVX2__
    return as_ushort16(__builtin_ia32_pmulhuw256(as_short16(a), as_short16(b)));
#endif
% endif
    const uint${N} product = ${lib.memory.convert("uint", N, "a")} * ${lib.memory.convert("uint", N, "b")};
    return ${lib.memory.convert("ushort", N, "product >> 16")};
}
</%def>

## `a`, negated where `b` is negative. Where `b` is zero, `a` must be.
<%def name="times_sign(name, N)">
INLINE short${N} ${name}(const short${N} a, const short${N} b)
{
% if N == 16:
#ifdef __AVX2__
    return __builtin_ia32_psignw256(a, b);
#endif
% endif
    return b < (short)0 ? -a : a;
}
</%def>

## The product's magnitude fits 16 bits. It is multiplied by upper / 2^16 + lower / 2^32, and gains offset / 2^16.
<%def name="multiply(name, N)">
<%
    signed, unsigned = ("a", "a_zero", "b", "b_zero"), ("upper", "lower", "offset")
    operands = [(it, "ushort" if it in unsigned else "short") for it in (*signed, *unsigned, "low", "high", "zero")]
%>\
INLINE int${N} ${name}(${", ".join(f"const int{N} wide_{it}" for it, _ in operands)})
{
% if N == 1:
## A scalar's arithmetic is an int's, and its truth is 1, so it goes as a vector.
    return ${fn.byte_product.multiply(Lanes(2))}(${", ".join(f"(int2)(wide_{it})" for it, _ in operands)}).x;
% else:
% for it, T in operands:
    const ${T}${N} ${it} = ${lib.memory.convert(T, N, f"wide_{it}")};
% endfor
<% high_half, times_sign = fn.byte_product.high_half(N), fn.byte_product.times_sign(N) %>\
    const short${N} x = a - a_zero, y = b - b_zero;
    const ushort${N} magnitude = as_ushort${N}(${times_sign}(x, x)) * as_ushort${N}(${times_sign}(y, y));
    const ushort${N} fraction = ${high_half}(magnitude, lower) + offset;
    const ushort${N} sum = magnitude * upper + fraction;
    const short${N} scaled = as_short${N}(${high_half}(magnitude, upper)) - (sum < fraction);
    const short${N} result = ${times_sign}(${times_sign}(scaled, x), y);
    return ${lib.memory.convert("int", N, f"({lib['primitives/basic'].clamp(N, 'result', 'low', 'high')}) + zero")};
% endif
}
</%def>
