## Exact float results on devices whose division and square root are a few ulp off. `fma` is exact everywhere.

## The float nearest to a / b, from an estimate. Results that are not normal numbers stay as estimated.
<%def name="quotient(name, N)">
INLINE float${N} ${name}(const float${N} estimate, float${N} a, float${N} b)
{
    // Residuals are 2^-48 of the dividend, and must not underflow.
    const float${N} lift = fabs(a) < 0x1p-60f ? (float${N})(0x1p48f) : (float${N})(1.0f);
    a *= lift;
    b *= lift;
    const float${N} near = estimate + fma(-estimate, b, a) / b;
    // That leaves two candidates, and a quotient is never halfway between them.
    const float${N} residual = fma(-near, b, a);
    const float${N} other = as_float${N}(as_int${N}(near) + (((as_int${N}(residual) ^ as_int${N}(a)) >> 31) | 1));
    const float${N} best = fabs(fma(-other, b, a)) < fabs(residual) ? other : near;
    return ((fabs(estimate) >= FLT_MIN) & (fabs(near) <= FLT_MAX)) ? best : estimate;
}
</%def>

## The float nearest to the square root of x, from an estimate.
<%def name="root(name, N)">
INLINE float${N} ${name}(const float${N} estimate, const float${N} x)
{
    const float${N} lift = x < 0x1p-60f ? (float${N})(0x1p32f) : (float${N})(1.0f);
    const float${N} square = x * lift * lift, rough = estimate * lift;
    const float${N} near = rough + fma(-rough, rough, square) / (rough + rough);
    const float${N} below = as_float${N}(as_uint${N}(near) - 1u), above = as_float${N}(as_uint${N}(near) + 1u);
    // Tuckerman's test: a root is correctly rounded if below * near < square <= near * above.
    float${N} best = fma(-below, near, square) <= 0.0f ? below : near;
    best = fma(-above, near, square) > 0.0f ? above : best;
    best = x < 0x1p-60f ? best * 0x1p-32f : best;
    return ((x >= FLT_MIN) & (x <= FLT_MAX)) ? best : estimate;
}
</%def>

## The nearest integer within [low, high], ties away from zero. A NaN gives `low`.
<%def name="round_within(name, N)">
INLINE int${N} ${name}(float${N} x, const float${N} low, const float${N} high)
{
    x = x > low ? x : low;
    x = x < high ? x : high;
    // The float below one half, with the sign of x: a whole half would carry that very float up to 1.
    const float${N} nudge = as_float${N}((as_int${N}(x) & INT_MIN) | 0x3effffff);
    return ${lib.memory.convert("int", N, "x + nudge")};
}
</%def>

## The nearest integer with ties to even, plus `zero`, within [low, high]. A NaN gives `low`.
<%def name="nearest_code(name, N, low, high)">
INLINE int${N} ${name}(float${N} x, const float${N} zero)
{
    const float${N} least = ${low}.0f - zero, most = ${high}.0f - zero;
    x = x > least ? x : least;
    x = x < most ? x : most;
    // Adding that constant rounds, and leaves the integer in the low bits.
    return as_int${N}(x + 0x1.8p23f) - as_int${N}(0x1.8p23f - zero);
}
</%def>

## x toward zero, saturated to the NumPy dtype `element`. A NaN gives the greatest value, as in the reference.
<%def name="truncate(name, N, element)">
<%
    R, bits, signed = register(element), bits_of(element), kind_of(element) == "i"
    low, beyond = f"-0x1p{bits - 1}f" if signed else "0.0f", f"0x1p{bits - signed}f"
%>
INLINE ${R}${N} ${name}(const float${N} x)
{
    const int${N} fits = x < ${beyond};
    const float${N} safe = (fits & (x > ${low})) ? x : (float${N})(${low});
    // Without `!= 0`, Rusticl loses a mask that was widened to 64 bits.
    return ${lib.memory.convert(R, N, "fits")} != 0 ? ${lib.memory.convert(R, N, "safe")} : (${R}${N})(${2 ** (bits - signed) - 1});
}
</%def>

## Floats from 2^23 on are whole numbers, so adding that rounds. PoCL's `rint` is a call.
<%def name="to_even(name, N)">
INLINE float${N} ${name}(const float${N} x)
{
    const int${N} sign = as_int${N}(x) & INT_MIN;
    const float${N} size = as_float${N}(as_int${N}(x) ^ sign);
% if target.is_cpu:
    return as_float${N}(as_int${N}(size < 0x1p23f ? (size + 0x1p23f) - 0x1p23f : size) | sign);
% else:
    return as_float${N}(as_int${N}(rint(size)) | sign);
% endif
}
</%def>
