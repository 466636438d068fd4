## The reference's fixed-point arithmetic, as C functions on N lanes.
<%!
    def odd_lanes(vector, N):
        """Each odd lane, in the even one's place too."""
        return f"{vector}.s" + "".join(f"{lane | 1:x}" for lane in range(N))

    def merged(even, odd, N, half):
        """One 32-bit half of each of the products of the even lanes, and the upper half of those of the odd."""
        picks = (N + lane if lane % 2 else lane + half for lane in range(N))
        return f"__builtin_shufflevector(as_int{N}({even}), as_int{N}({odd}), {', '.join(map(str, picks))})"

    X86_VECTORS = {8: "__AVX2__", 16: "__AVX512BW__"}
%>

## a * b / 2^31, ties toward +infinity. INT_MIN squared wraps.
<%def name="high_multiply(name, N)">
INLINE int${N} ${name}(const int${N} a, const int${N} b)
{
% if target.is_cpu and N > target.vector_lanes:
<% half = fn.fixedpoint.high_multiply(Lanes(8)) %>\
    return (int16)(${half}(a.lo, b.lo), ${half}(a.hi, b.hi));
% elif target.is_cpu:
    % if N >= 8:
#ifdef ${X86_VECTORS[N]}
    const long${N // 2} even = __builtin_ia32_pmuldq${32 * N}(a, b) + (1L << 30);
    const long${N // 2} odd = __builtin_ia32_pmuldq${32 * N}(${odd_lanes("a", N)}, ${odd_lanes("b", N)}) + (1L << 30);
    return ${merged(f"as_ulong{N // 2}(even) >> 31", "odd + odd", N, 0)};
#endif
    % endif
    % if N in (4, 8):
#ifdef __aarch64__
    // The instruction saturates where we wrap.
    return ${fn.simd.arm_lanewise(N, "sqrdmulh")}(a, b) ^ ((a == INT_MIN) & (b == INT_MIN));
#endif
    % endif
    const long${N} product = ${lib.memory.convert("long", N, "a")} * ${lib.memory.convert("long", N, "b")};
    return ${lib.memory.convert("int", N, "(product + (1L << 30)) >> 31")};
% else:
    // From 16-bit halves: GPUs emulate 64-bit integers, and a Mali mul_hi too. No sum here overflows.
    const int${N} a_high = a >> 16, a_low = a & 0xffff, b_high = b >> 16, b_low = b & 0xffff;
    const int${N} first = a_high * b_low + as_int${N}((as_uint${N}(a_low) * as_uint${N}(b_low)) >> 16);
    const int${N} second = a_low * b_high + (first & 0x7fff);
    const int${N} carried = (first >> 15) + (((second >> 14) + 1) >> 1);
    return as_int${N}((as_uint${N}(a_high * b_high) << 1) + as_uint${N}(carried));
% endif
}
</%def>

<%def name="saturating_rounding_doubling_high_mul(name, N)">
INLINE int${N} ${name}(const int${N} a, const int${N} b)
{
    const int${N} product = ${fn.fixedpoint.high_multiply(N)}(a, b);
    return product == INT_MIN ? (int${N})(INT_MAX) : product;
}
</%def>

## x / 2^exponent, ties away from zero, for an exponent in [0, 31].
<%def name="rounding_divide_by_pot(name, N)">
INLINE int${N} ${name}(const int${N} x, const int${N} exponent)
{
    const int${N} mask = ~as_int${N}((uint${N})(0xffffffffu) << as_uint${N}(exponent));
    const int${N} threshold = (mask >> 1) - (x >> 31);
    return (x >> exponent) - ((threshold - (x & mask)) >> 31);
}
</%def>

## x * 2^shift, saturated, for a shift in [0, 31].
<%def name="saturating_shift_left(name, N)">
INLINE int${N} ${name}(const int${N} x, const int${N} shift)
{
    const int${N} shifted = as_int${N}(as_uint${N}(x) << as_uint${N}(shift));
    return shifted >> shift == x ? shifted : (x >> 31) ^ INT_MAX;
}
</%def>

<%def name="multiply_by_quantized_multiplier(name, N)">
INLINE int${N} ${name}(const int${N} x, const int${N} multiplier, const int${N} shift)
{
    const int${N} right = -shift & (shift >> 31);
    const int${N} left = shift > 31 ? (int${N})(31) : shift + right;
    const int${N} shifted = ${fn.fixedpoint.saturating_shift_left(N)}(x, left);
    const int${N} product = ${fn.fixedpoint.saturating_rounding_doubling_high_mul(N)}(shifted, multiplier);
    return ${fn.fixedpoint.rounding_divide_by_pot(N)}(product, right);
}
</%def>

## An unsigned `scale_down` of `x + bias`. Unless `is_ordered`, the middle two of each four lanes change places.
## A `right` of 0 gives `high_multiply` of half that sum.
<%def name="scale_on_x86(name, N, is_ordered)">
<% L, multiply = f"long{N // 2}", f"__builtin_ia32_pmuldq{32 * N}" %>\
#ifdef ${X86_VECTORS[N]}
INLINE int${N} ${name}(const int${N} x, const int${N} bias, const int${N} multiplier, const int${N} right)
{
    // Both roundings and the bias as one constant, after which the result is in each product's upper half.
% for lanes, pick in (("even", str), ("odd", lambda vector: odd_lanes(vector, N))):
    ${L} nudge_${lanes} = (1L << 30) + ((${L})(1L << 30) << __builtin_convertvector(right.${lanes}, ${L}));
    nudge_${lanes} -= ${multiply}(${pick("bias")}, -${pick("multiplier")});  // Or the compiler joins the two products.
    const ${L} ${lanes} = ${multiply}(${pick("x")}, ${pick("multiplier")}) + nudge_${lanes};
% endfor
    const int${N} rest = right > 0 ? right - 1 : right;
% if is_ordered:
    return ${merged("even", "odd", N, 1)} >> rest;
% else:
    return __builtin_shufflevector(as_int8(even), as_int8(odd), 1, 3, 9, 11, 5, 7, 13, 15) >> rest.s02134657;
% endif
}
#endif
</%def>

## `multiply_by_quantized_multiplier` for |x| <= 2^30 and a right shift of at least 1. Without `signed`, a negative tie rounds up.
<%def name="scale_down(name, N, signed)">
INLINE int${N} ${name}(const int${N} x, const int${N} multiplier, const int${N} right)
{
% if target.is_cpu and N > target.vector_lanes:
<% half = fn.fixedpoint.scale_down(Lanes(8), signed) %>\
    return (int16)(${half}(x.lo, multiplier.lo, right.lo), ${half}(x.hi, multiplier.hi, right.hi));
% else:
    % if target.is_cpu and N >= 8 and not signed:
#ifdef ${X86_VECTORS[N]}
    return ${fn.fixedpoint.scale_on_x86(N, True)}(x, 0, multiplier, right);
#endif
    % endif
    % if target.is_cpu and N in (4, 8):
#ifdef __aarch64__
    const int${N} product = ${fn.simd.arm_lanewise(N, "sqrdmulh")}(x, multiplier);
    return ${fn.simd.arm_lanewise(N, "srshl")}(product${" + (x >> 31)" if signed else ""}, -right);
#endif
    % endif
    % if target.is_cpu:
    const int${N} nudged = ${fn.fixedpoint.high_multiply(N)}(x, multiplier) + ((int${N})(1) << (right - 1));
    % else:
    // Within these bounds the products of 16-bit halves need no carries, once 2^30 has made their sum positive.
    const int${N} x_high = x >> 16, high = multiplier >> 16, low = multiplier & 0xffff;
    const uint${N} x_low = as_uint${N}(x & 0xffff);
    const uint${N} cross = as_uint${N}(x_high * low) + x_low * as_uint${N}(high) + ((x_low * as_uint${N}(low)) >> 16);
    const int${N} nudge = ((int${N})(1) << (right - 1)) - (1 << 15);
    const int${N} nudged = x_high * (2 * high) + as_int${N}((cross + 0x40004000u) >> 15) + nudge;
    % endif
    return (nudged${" + (x >> 31)" if signed else ""}) >> right;
% endif
}
</%def>

## 2^32 times `high_multiply`, to within three roundings of a float. `factor` is twice the multiplier, and
## `word` its low 32 bits. The low word of their product is exactly what the reference's rounding takes off.
<%def name="round_product(name, N)">
INLINE float${N} ${name}(const int${N} x, const int${N} word, const float${N} factor)
{
    #pragma OPENCL FP_CONTRACT ON
    const float${N} excess = convert_float${N}(as_int${N}(as_uint${N}(x) * as_uint${N}(word)));
    return convert_float${N}(x) * factor - excess;
}
</%def>

## The whole number nearest to x * (head + tail). Near a tie the first `fma` is exact.
<%def name="round_finely(name, N)">
INLINE float${N} ${name}(const int${N} x, const float${N} head, const float${N} tail)
{
    const float${N} real = convert_float${N}(x), below = floor(real * head);
    const float${N} beyond_tie = fma(real, tail, fma(real, head, -0.5f - below));
    return below + clamp(beyond_tie * 0x1p80f, (float${N})(0.0f), (float${N})(1.0f));
}
</%def>

## A positive `magnitude`, with the sign of x.
<%def name="with_sign(name, N)">
INLINE float${N} ${name}(const float${N} magnitude, const int${N} x)
{
% if target.is_cpu:
    return as_float${N}(as_int${N}(magnitude) | (x & INT_MIN));
% else:
    return ${lib.lanes.each("float", N, "{0} < 0 ? -{1} : {1}", "x", "magnitude")};
% endif
}
</%def>

## x * factor + nudge, truncated; with `signed`, the nudge takes the sign of x. See ops/helpers/float_form.py.
<%def name="scale_in_float(name, N, signed)">
INLINE int${N} ${name}(const int${N} x, const float${N} factor, const float${N} nudge)
{
    const float${N} toward = ${fn.fixedpoint.with_sign(N) + "(nudge, x)" if signed else "nudge"};
    return ${lib.memory.convert("int", N, lib.memory.convert("float", N, "x") + " * factor + toward")};
}
</%def>

## clamp(x, low, high) + zero_point.
<%def name="saturate(name, N)">
INLINE int${N} ${name}(int${N} x, const int${N} low, const int${N} high, const int${N} zero_point)
{
% if target.is_cpu:
    x = x < low ? low : x;
    return (x > high ? high : x) + zero_point;
% else:
    return min(max(x, low), high) + zero_point;
% endif
}
</%def>
