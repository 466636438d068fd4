## The CPU's multiply-add instructions on 8 or 16 lanes of 32 bits, each with a portable body.

## sum + a * b, fused where the CPU can.
<%def name="multiply_add(name, N)">
INLINE float${N} ${name}(const float${N} sum, const float${N} a, const float${N} b)
{
#pragma OPENCL FP_CONTRACT ON
    return a * b + sum;
}
</%def>

<%def name="has_avx_512(name)">
INLINE bool ${name}(void)
{
#ifdef __AVX512BW__
    return true;
#endif
    return false;
}
</%def>

## Returns what one of AVX-512's instructions adds to `sum`, where the host has it.
<%def name="return_with_vnni(instruction)">
% if target.vector_lanes == 16 and "avx512_vnni" in target.cpu_flags:
#ifdef __AVX512BW__
    __asm__("${instruction} %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#endif
% endif
</%def>

## Adds to each lane of `sum` the dot product of that lane's two signed 16-bit halves in `a` and `b`.
<%def name="dot_pairs(name, N)">
INLINE int${N} ${name}(int${N} sum, const int${N} a, const int${N} b)
{
% if N == 16:
${lib.simd.return_with_vnni("vpdpwssd")}
    % if target.vector_lanes == 16:
#ifdef __AVX512BW__
    return sum + __builtin_ia32_pmaddwd512(__builtin_astype(a, short32), __builtin_astype(b, short32));
#endif
    % endif
<% half = fn.simd.dot_pairs(Lanes(8)) %>\
    return (int16)(${half}(sum.lo, a.lo, b.lo), ${half}(sum.hi, a.hi, b.hi));
% else:
#ifdef __AVX2__
    return sum + __builtin_ia32_pmaddwd256(as_short16(a), as_short16(b));
#elif defined(__aarch64__)
    const int8 evens = ${fn.simd.arm_multiply_long()}(sum, as_short16(a).even, as_short16(b).even);
    return ${fn.simd.arm_multiply_long()}(evens, as_short16(a).odd, as_short16(b).odd);
#else
    const short16 p = as_short16(a), q = as_short16(b);
    return sum + __builtin_convertvector(p.even, int8) * __builtin_convertvector(q.even, int8)
               + __builtin_convertvector(p.odd, int8) * __builtin_convertvector(q.odd, int8);
#endif
% endif
}
</%def>

## Adds to each 16-bit half of `sum` the dot product of its two bytes in `a` and `b`, which must not overflow it.
## Those of `a` are from 0 to 127, and those of `b` are signed.
<%def name="dot_small_pairs(name, N)">
INLINE int${N} ${name}(int${N} sum, const int${N} a, const int${N} b)
{
% if N == 16:
#ifdef __AVX512BW__
    int16 products;
    __asm__("vpmaddubsw %3, %2, %1\nvpaddw %1, %0, %0" : "+v"(sum), "=v"(products) : "v"(a), "v"(b));
    return sum;
#endif
<% half = fn.simd.dot_small_pairs(Lanes(8)) %>\
    return (int16)(${half}(sum.lo, a.lo, b.lo), ${half}(sum.hi, a.hi, b.hi));
% else:
#ifdef __AVX2__
    // Or the compiler would put off the additions, and spill the products.
    int8 products;
    __asm__("vpmaddubsw %3, %2, %1\nvpaddw %1, %0, %0" : "+x"(sum), "=x"(products) : "x"(a), "x"(b));
    return sum;
#endif
    const short16 p = as_short16(a), q = as_short16(b);
    return as_int8(as_short16(sum) + (p & (short)255) * (q << 8 >> 8) + (p >> 8) * (q >> 8));
% endif
}
</%def>

## The floats that N halves stand for.
<%def name="from_halves(name, N)">
INLINE float${N} ${name}(__global const float *halves)
{
% if N == 16:
#ifdef __AVX512BW__
    float16 floats;
    __asm__("vcvtph2ps %1, %0" : "=v"(floats) : "v"(${lib.memory.load("float", Lanes(8), "halves")}));
    return floats;
#endif
    return (float16)(${fn.simd.from_halves(Lanes(8))}(halves), ${fn.simd.from_halves(Lanes(8))}(halves + 4));
% else:
#ifdef __AVX2__
    float8 floats;
    __asm__("vcvtph2ps %1, %0" : "=x"(floats) : "x"(${lib.memory.load("float", Lanes(4), "halves")}));
    return floats;
#elif defined(__aarch64__)
    const float4 stored = ${lib.memory.load("float", Lanes(4), "halves")};
    float4 lo, hi;
    __asm__("fcvtl %0.4s, %1.4h" : "=w"(lo) : "w"(stored));
    __asm__("fcvtl2 %0.4s, %1.8h" : "=w"(hi) : "w"(stored));
    return (float8)(lo, hi);
#else
    return vload_half8(0, (__global const half *)halves);
#endif
% endif
}
</%def>

## Declares two vectors of floats, from the words at a pointer to floats. See kernels/cpu/narrow_floats.py.
<%def name="load_two(form, N, first, second, pointer)">
% if form == "bfloat16":
const uint${N} ${first}_words = as_uint${N}(${lib.memory.load("float", N, pointer)});
const float${N} ${first} = as_float${N}(${first}_words << 16), ${second} = as_float${N}(${first}_words & 0xffff0000u);
% elif form == "half":
const float${N} ${first} = ${fn.simd.from_halves(N)}(${pointer}), ${second} = ${fn.simd.from_halves(N)}(${pointer} + ${N // 2});
% else:
const float${N} ${first} = ${lib.memory.load("float", N, pointer)}, ${second} = ${lib.memory.load("float", N, f"{pointer} + {N}")};
% endif
</%def>

## An instruction on three vector registers, as a number: the assembler refuses one that its CPU lacks.
<%def name="arm_instruction(opcode)">
".irp n,${",".join(map(str, range(32)))}\n.set .Lnumber_v\\n, \\n\n.endr\n"
".inst ${hex(opcode)} | .Lnumber_%0 | (.Lnumber_%1 << 5) | (.Lnumber_%2 << 16)"
</%def>

## `dot_pairs` for four bytes. Those of `b` are signed; those of `a` are unsigned for VNNI, and signed on Arm.
## PoCL's compiler often takes the CPU for an older one, so this is assembly, chosen by what the CPU reports.
<%def name="dot_quads(name, N)">
INLINE int${N} ${name}(int${N} sum, const int${N} a, const int${N} b)
{
% if N == 16:
${lib.simd.return_with_vnni("vpdpbusd") if target.dot_product == "vnni" else ""}
<% half = fn.simd.dot_quads(Lanes(8)) %>\
    return (int16)(${half}(sum.lo, a.lo, b.lo), ${half}(sum.hi, a.hi, b.hi));
% elif target.dot_product == "vnni" and {"avx_vnni", "avx512_vnni"} & set(target.cpu_flags):
#ifdef __AVX2__
    __asm__("${"%{vex%} " if "avx_vnni" in target.cpu_flags else ""}vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
#endif
% elif target.dot_product == "neon" and "asimddp" in target.cpu_flags:
#ifdef __aarch64__
    int4 lo = sum.lo, hi = sum.hi;
    % for half in ("lo", "hi"):
    __asm__(${lib.simd.arm_instruction(0x4e809400)} : "+w"(${half}) : "w"(a.${half}), "w"(b.${half}));  // sdot
    % endfor
    return (int8)(lo, hi);
#endif
% endif
% if N == 8:
<% A = "ushort16" if target.dot_product == "vnni" else "short16" %>\
    sum = ${fn.simd.dot_pairs(N)}(sum, as_int8(as_${A}(a) << 8 >> 8), as_int8(as_short16(b) << 8 >> 8));
    return ${fn.simd.dot_pairs(N)}(sum, as_int8(as_${A}(a) >> 8), as_int8(as_short16(b) >> 8));
% endif
}
</%def>

## `multiply_add`, `dot_pairs` or `dot_quads`, for a `pack` of 1, 2 or 4, with one word `a` in every lane.
## Arm multiplies by a register's first lane directly, where a broadcast would take a vector unit's turn.
<%def name="multiply_word(name, N, pack)">
<%
    W = "float" if pack == 1 else "int"
    by_vector = getattr(fn.simd, {1: "multiply_add", 2: "dot_pairs", 4: "dot_quads"}[pack])(N)
%>\
INLINE ${W}${N} ${name}(const ${W}${N} sum, const ${W} a, const ${W}${N} b)
{
% if N == 16:
#ifdef __aarch64__
<% half = fn.simd.multiply_word(Lanes(8), pack) %>\
    return (${W}16)(${half}(sum.lo, a, b.lo), ${half}(sum.hi, a, b.hi));
#endif
% elif pack < 4 or (target.dot_product == "neon" and "asimddp" in target.cpu_flags):
#ifdef __aarch64__
    ${W}4 lo = sum.lo, hi = sum.hi;
    % if pack == 2:
    int4 word;  // The constraint for v0 to v15 takes whole registers only.
    word.x = a;
    % endif
    % for half, upper in (("lo", ""), ("hi", "2")):
        % if pack == 1:
    __asm__("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(${half}) : "w"(b.${half}), "w"(a));
        % elif pack == 2:
            % for index, part in enumerate(("even", "odd")):
    __asm__("smlal${upper} %0.4s, %1.${8 if upper else 4}h, %2.h[${index}]"
            : "+w"(${half}) : "w"(as_short16(b).${part}), "x"(word));
            % endfor
        % else:
    __asm__(${lib.simd.arm_instruction(0x4f80e000)} : "+w"(${half}) : "w"(b.${half}), "w"(as_float(a)));  // sdot
        % endif
    % endfor
    return (${W}8)(lo, hi);
#endif
% endif
    return ${by_vector}(sum, (${W}${N})(a), b);
}
</%def>

## sum + a * b, widened. Arm only: left to itself, the compiler widens first and takes three times as long.
<%def name="arm_multiply_long(name)">
#ifdef __aarch64__
INLINE int8 ${name}(const int8 sum, const short8 a, const short8 b)
{
    int4 lo = sum.lo, hi = sum.hi;
    __asm__("smlal %0.4s, %1.4h, %2.4h" : "+w"(lo) : "w"(a), "w"(b));
    __asm__("smlal2 %0.4s, %1.8h, %2.8h" : "+w"(hi) : "w"(a), "w"(b));
    return (int8)(lo, hi);
}
#endif
</%def>

## An Arm instruction on 4 or 8 lanes of 32 bits. NEON multiplies no 64-bit lanes, so the portable forms go scalar.
<%def name="arm_lanewise(name, N, instruction)">
#ifdef __aarch64__
INLINE int${N} ${name}(const int${N} a, const int${N} b)
{
% if N == 4:
    int4 result;
    __asm__("${instruction} %0.4s, %1.4s, %2.4s" : "=w"(result) : "w"(a), "w"(b));
    return result;
% else:
<% half = fn.simd.arm_lanewise(Lanes(4), instruction) %>\
    return (int8)(${half}(a.lo, b.lo), ${half}(a.hi, b.hi));
% endif
}
#endif
</%def>

<%def name="add_lanes(name, T)">
INLINE ${T} ${name}(const ${T}8 x)
{
    const ${T}4 four = x.lo + x.hi;
    const ${T}2 two = four.lo + four.hi;
    return two.x + two.y;
}
</%def>

## Lane i is the sum of the lanes of x<i>.
<%def name="add_lanes_of_eight(name)">
INLINE float8 ${name}_pairs(const float8 a, const float8 b)
{
    return (float8)(a.s02, b.s02, a.s46, b.s46) + (float8)(a.s13, b.s13, a.s57, b.s57);
}

INLINE float8 ${name}(${", ".join(f"const float8 x{it}" for it in range(8))})
{
    const float8 low = ${name}_pairs(${name}_pairs(x0, x1), ${name}_pairs(x2, x3));
    const float8 high = ${name}_pairs(${name}_pairs(x4, x5), ${name}_pairs(x6, x7));
    return (float8)(low.lo, high.lo) + (float8)(low.hi, high.hi);
}
</%def>

## A hint, which reads nothing: the address need not be valid.
<%def name="prefetch(name, to_write=False)">
INLINE void ${name}(__global const void *address)
{
#if defined(__x86_64__) || defined(__aarch64__)
    __builtin_prefetch((const void *)(size_t)address, ${'1, 3' if to_write else '0, 2'});
#endif
}
</%def>

## Or the compiler peels a loop over the array to take its elements from registers, and spills others for that.
<%def name="keep_in_memory(name)">
INLINE void ${name}(const void *array)
{
#if defined(__x86_64__) || defined(__aarch64__)
    __asm__ volatile("" : : "r"(array) : "memory");
#endif
}
</%def>

## An int that may be read from an array of narrower elements.
<%def name="aliasing_int(name)">
typedef int ${name} __attribute__((may_alias));
</%def>
