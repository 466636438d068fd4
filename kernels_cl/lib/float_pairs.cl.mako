## Products of 16-bit floats on a CPU, two in each lane of 32 bits. `target.float_pairs` says which kind they are.
## Both instructions are assembly, as `dot_quads` is. bfloat16 has a portable body too, and halves are for Arm alone.

## The bits of the nearest ones to N floats, with ties to even.
<%def name="narrow(name, N)">
INLINE short${N} ${name}(const float${N} x)
{
% if target.float_pairs == "bfloat16":
    const uint${N} bits = as_uint${N}(x), rounded = bits + 0x7fffu + (bits >> 16 & 1u);
    return ${lib.memory.convert("short", N, f"(x == x ? rounded >> 16 : (uint{N})(0x7fc0u))")};
% elif N == 16:
    return (short16)(${fn.float_pairs.narrow(Lanes(8))}(x.lo), ${fn.float_pairs.narrow(Lanes(8))}(x.hi));
% else:
    short8 halves;
    __asm__("fcvtn %0.4h, %1.4s\nfcvtn2 %0.8h, %2.4s" : "=&w"(halves) : "w"(x.lo), "w"(x.hi));
    return halves;
% endif
}
</%def>

## Adds the products of each lane's pairs to `sum`. For bfloat16 that is floats, and for halves a pair of those.
<%def name="multiply_add(name, N)">
INLINE float${N} ${name}(float${N} sum, const float${N} a, const float${N} b)
{
% if target.float_pairs == "half":
    float4 lo = sum.lo, hi = sum.hi;
    % for half in ("lo", "hi"):
    __asm__(${lib.simd.arm_instruction(0x4e400c00)} : "+w"(${half}) : "w"(a.${half}), "w"(b.${half}));  // fmla
    % endfor
    return (float8)(lo, hi);
% else:
    % if "avx512_bf16" in target.cpu_flags:
#ifdef __AVX512BW__
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#endif
    % endif
    const uint${N} p = as_uint${N}(a), q = as_uint${N}(b);
    return sum + as_float${N}(p & 0xffff0000u) * as_float${N}(q & 0xffff0000u) + as_float${N}(p << 16) * as_float${N}(q << 16);
% endif
}
</%def>

## The floats that such a `sum` stands for.
<%def name="totals(name, N)">
INLINE float${N} ${name}(const float${N} sum)
{
% if target.float_pairs == "half":
    float4 lo, hi, upper;
    % for half in ("lo", "hi"):
    __asm__("fcvtl2 %1.4s, %2.8h\nfcvtl %0.4s, %2.4h\nfaddp %0.4s, %0.4s, %1.4s" : "=w"(${half}), "=&w"(upper) : "w"(sum.${half}));
    % endfor
    return (float8)(lo, hi);
% else:
    return sum;
% endif
}
</%def>
