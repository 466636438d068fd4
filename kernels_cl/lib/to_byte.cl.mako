## Requantization to bytes that are about to be stored, on a CPU. AVX2's time goes on the length of this chain,
## so sixteen lanes stay in the order in which its instructions leave them, until one shuffle of the bytes.
<%!
    def parameters(N, *names):
        return ", ".join(f"const int{N} {it}" for it in names)
%>

## `fixedpoint.saturate`. Lane i is taken from lane order[i] of each four.
<%def name="saturate(name, N, element, order=(0, 1, 2, 3))">
INLINE int${N} ${name}(${parameters(N, "x", "low", "high", "zero")})
{
% if N > target.vector_lanes:
<% X, pack = ctype(element), "packsswb128" if element.kind == "i" else "packuswb128" %>\
#ifdef __AVX2__
    short16 shorts = __builtin_ia32_packssdw256(x.lo, x.hi);
    shorts = shorts < (short)low.s0 ? (short16)((short)low.s0) : shorts;
    shorts = (shorts > (short)high.s0 ? (short16)((short)high.s0) : shorts) + (short)zero.s0;
    const ${X}16 bytes = as_${X}16(__builtin_ia32_${pack}(shorts.lo, shorts.hi));
    return __builtin_convertvector(bytes.s${"".join(f"{four + it:x}" for four in (0, 8, 4, 12) for it in order)}, int16);
#endif
% endif
    return ${fn.fixedpoint.saturate(N)}(x, low, high, zero);
}
</%def>

## The same of an unsigned `fixedpoint.scale_down` of `x + bias`. All but `x` is worked out once for many pixels.
<%def name="sum(name, N, element)">
<% saturate_plainly = fn.fixedpoint.saturate(N) %>\
INLINE int${N} ${name}(${parameters(N, "x", "bias", "multiplier", "right", "low", "high", "zero")})
{
% if N > target.vector_lanes:
#ifdef __AVX2__
<% half = fn.fixedpoint.scale_on_x86(Lanes(8), False) %>\
    const int16 unordered = (int16)(${", ".join(f"{half}(x.{it}, bias.{it}, multiplier.{it}, right.{it})" for it in ("lo", "hi"))});
    return ${fn.to_byte.saturate(N, element, (0, 2, 1, 3))}(unordered, low, high, zero);
#endif
% elif N >= 8:
#ifdef ${"__AVX2__" if N == 8 else "__AVX512BW__"}
    return ${saturate_plainly}(${fn.fixedpoint.scale_on_x86(N, True)}(x, bias, multiplier, right), low, high, zero);
#endif
% endif
    return ${saturate_plainly}(${fn.fixedpoint.scale_down(N, False)}(x + bias, multiplier, right), low, high, zero);
}
</%def>

## The same of any `multiply_by_quantized_multiplier`, where neither a multiplier nor `low` is negative.
## Converters leave a factor of a half or more, or a bias of 2^30, in the dead channels of many trained layers.
<%def name="product(name, N, element)">
INLINE int${N} ${name}(int${N} x, ${parameters(N, "multiplier", "shift", "low", "high", "zero")})
{
% if N >= 8:
#ifdef ${"__AVX512BW__" if N == target.vector_lanes == 16 else "__AVX2__"}
    const int${N} right = -shift & (shift >> 31), left = shift < 0 ? (int${N})(0) : shift < 30 ? shift + 1 : (int${N})(30);
    // Beyond these bounds the result is clamped anyway.
    const int${N} most = (int${N})(INT_MAX) >> left;
    x = x < 0 ? (int${N})(0) : x;
    return ${fn.to_byte.sum(N, element)}((x > most ? most : x) << left, 0, multiplier, right, low, high, zero);
#endif
% endif
    return ${fn.fixedpoint.saturate(N)}(${fn.fixedpoint.multiply_by_quantized_multiplier(N)}(x, multiplier, shift), low, high, zero);
}
</%def>
