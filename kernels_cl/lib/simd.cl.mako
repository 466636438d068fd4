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
## PoCL's compiler often takes the CPU for an older one, so this is assembly, chosen by what the CPU reports.
<%def name="dot_quads(name)">
INLINE int8 ${name}(int8 sum, const int8 a, const int8 b)
{
% if target.dot_product == "vnni" and {"avx_vnni", "avx512_vnni"} & set(target.cpu_flags):
#ifdef __AVX2__
    __asm__("${"%{vex%} " if "avx_vnni" in target.cpu_flags else ""}vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
#endif
% elif target.dot_product == "neon" and "asimddp" in target.cpu_flags:
#ifdef __aarch64__
    // sdot, as a number: the assembler refuses an instruction that its CPU lacks.
    int4 lo = sum.lo, hi = sum.hi;
    % for half in ("lo", "hi"):
    __asm__(".irp n,${",".join(map(str, range(32)))}\n.set .Lnumber_v\\n, \\n\n.endr\n"
            ".inst 0x4e809400 | .Lnumber_%0 | (.Lnumber_%1 << 5) | (.Lnumber_%2 << 16)"
            : "+w"(${half}) : "w"(a.${half}), "w"(b.${half}));
    % endfor
    return (int8)(lo, hi);
#endif
% endif
<% A = "ushort16" if target.dot_product == "vnni" else "short16" %>\
    sum = ${fn.simd.dot_pairs()}(sum, as_int8(as_${A}(a) << 8 >> 8), as_int8(as_short16(b) << 8 >> 8));
    return ${fn.simd.dot_pairs()}(sum, as_int8(as_${A}(a) >> 8), as_int8(as_short16(b) >> 8));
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
