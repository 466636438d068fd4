## The CPU's multiply-add instructions on eight 32-bit lanes, each with a portable body.

## sum + a * b, fused where the CPU can.
<%def name="multiply_add(name)">
INLINE float8 ${name}(const float8 sum, const float8 a, const float8 b)
{
#pragma OPENCL FP_CONTRACT ON
    return a * b + sum;
}
</%def>

## Adds to each lane of `sum` the dot product of that lane's two signed 16-bit halves in `a` and `b`.
<%def name="dot_pairs(name)">
INLINE int8 ${name}(const int8 sum, const int8 a, const int8 b)
{
#ifdef __AVX2__
    return sum + __builtin_ia32_pmaddwd256(as_short16(a), as_short16(b));
#else
    const short16 p = as_short16(a), q = as_short16(b);
    return sum + __builtin_convertvector(p.even, int8) * __builtin_convertvector(q.even, int8)
               + __builtin_convertvector(p.odd, int8) * __builtin_convertvector(q.odd, int8);
#endif
}
</%def>

## The same for four bytes. Those of `b` are signed; those of `a` are unsigned for VNNI, and signed on Arm.
## Assembly, because the builtins' names and types change between Clang's releases.
<%def name="dot_quads(name)">
INLINE int8 ${name}(int8 sum, const int8 a, const int8 b)
{
% if target.dot_product == "vnni":
#if defined(__AVX512VNNI__) && defined(__AVX512VL__)
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#elif defined(__AVXVNNI__)
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
% else:
#if defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
    int4 low = sum.lo, high = sum.hi;
    % for half, lanes in (("low", "lo"), ("high", "hi")):
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(${half}) : "w"(a.${lanes}), "w"(b.${lanes}));
    % endfor
    return (int8)(low, high);
% endif
#else
<% A = "ushort16" if target.dot_product == "vnni" else "short16" %>\
    sum = ${fn.simd.dot_pairs()}(sum, as_int8(as_${A}(a) << 8 >> 8), as_int8(as_short16(b) << 8 >> 8));
    return ${fn.simd.dot_pairs()}(sum, as_int8(as_${A}(a) >> 8), as_int8(as_short16(b) >> 8));
#endif
}
</%def>

<%def name="add_lanes(name, T)">
INLINE ${T} ${name}(const ${T}8 x)
{
    const ${T}4 four = x.lo + x.hi;
    const ${T}2 two = four.lo + four.hi;
    return two.x + two.y;
}
</%def>

## A hint, which reads nothing: the address need not be valid.
<%def name="prefetch(name)">
INLINE void ${name}(__global const void *address)
{
#if defined(__x86_64__) || defined(__aarch64__)
    __builtin_prefetch((const void *)(size_t)address, 0, 2);
#endif
}
</%def>

## An int that may be read from an array of narrower elements.
<%def name="aliasing_int(name)">
typedef int ${name} __attribute__((may_alias));
</%def>
