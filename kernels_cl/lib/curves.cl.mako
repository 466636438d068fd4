## Float activations, as C functions on N lanes.

<%def name="hard_swish(name, N)">
INLINE float${N} ${name}(const float${N} x)
{
    float${N} gate = x * (1.0f / 6.0f) + 0.5f;
    gate = gate > 0.0f ? gate : (float${N})(0.0f);
    return x * (gate < 1.0f ? gate : (float${N})(1.0f));
}
</%def>

## exp(x) for x <= 0. On the CPU the built-in is a call, which would spill a convolution's registers.
<%def name="decay(name, N)">
INLINE float${N} ${name}(const float${N} x)
{
% if target.is_cpu:
    #pragma OPENCL FP_CONTRACT ON
    // x = n ln 2 + r. Adding the constant rounds n, and leaves its biased exponent in the low bits.
    const float${N} biased = x * M_LOG2E_F + 0x1.8000fep23f;
    const float${N} n = biased - 0x1.8000fep23f;
    const float${N} r = x - n * 0x1.62e4p-1f - n * 0x1.7f7d1cp-20f;
    float${N} series = r * (1.0f / 720.0f) + 1.0f / 120.0f;
    % for factorial in (24, 6, 2, 1, 1):
    series = series * r + 1.0f / ${factorial}.0f;
    % endfor
    return x < -87.0f ? (float${N})(0.0f) : series * as_float${N}(as_uint${N}(biased) << 23);
% elif target.is_gpu and target.has_native_exp2:
    return native_exp2(x * M_LOG2E_F);
% else:
    return exp(x);
% endif
}
</%def>

<%def name="logistic(name, N)">
INLINE float${N} ${name}(const float${N} x)
{
    const float${N} small = ${fn.curves.decay(N)}(as_float${N}(as_int${N}(x) | INT_MIN));
    return (x > 0.0f ? (float${N})(1.0f) : small) / (1.0f + small);
}
</%def>

## exp(-x^2) times a polynomial that is fitted to a relative error of 8e-7. The built-in is slow, and spills on a Mali.
<%def name="complementary_error(name, N)">
INLINE float${N} ${name}(const float${N} x)
{
% if not target.is_cpu and N > 1:
    // Lane after lane, or a Mali keeps all their terms at once, and spills a convolution's sums.
<% half = fn.curves.complementary_error(Lanes(N // 2)) %>\
    return (float${N})(${half}(x.lo), ${half}(x.hi));
% else:
    #pragma OPENCL FP_CONTRACT ON
    const float${N} t = 1.0f / (as_float${N}(as_int${N}(x) & INT_MAX) * 0.375f + 1.0f);
    float${N} series = t * -0.13509624f + 0.38793793f;
    % for coefficient in (-0.12959544, 0.2830583, 0.16666679, 0.2156885, 0.21133953):
    series = series * t + ${coefficient}f;
    % endfor
    const float${N} tail = series * t * ${fn.curves.decay(N)}(-x * x);
    return x < 0.0f ? 2.0f - tail : tail;
% endif
}
</%def>

<%def name="gelu(name, N, approximate)">
INLINE float${N} ${name}(const float${N} x)
{
% if approximate:
    // (1 + tanh(t)) / 2 is logistic(2 t).
    return x * ${fn.curves.logistic(N)}(2.0f * M_2_SQRTPI_F * M_SQRT1_2_F * (x + 0.044715f * x * x * x));
% else:
    return 0.5f * x * ${fn.curves.complementary_error(N)}(x * -M_SQRT1_2_F);
% endif
}
</%def>

## A ratio of polynomials, fitted up to where the result rounds to 1. In floats its relative error is 4e-7.
<%def name="error_function(name, N)">
INLINE float${N} ${name}(const float${N} x)
{
    #pragma OPENCL FP_CONTRACT ON
    const int${N} sign = as_int${N}(x) & INT_MIN;
    const float${N} size = as_float${N}(as_int${N}(x) ^ sign), square = x * x;
    float${N} above = 1.9867828e-6f, below = 3.742023e-5f;
% for upper, lower in ((2.8456684e-4, 1.185578e-3), (3.8833688e-3, 0.0152073), (0.053101823, 0.115350224), (0.1935456, 0.5048579), (1.1283791, 1.0)):
    above = above * square + ${upper}f;
    below = below * square + ${lower}f;
% endfor
    const float${N} ratio = size * above / below;
    return as_float${N}(as_int${N}((size > 3.92f) | (ratio > 1.0f) ? (float${N})(1.0f) : ratio) | sign);
}
</%def>

## It takes a short series near zero, where the general form would cancel.
<%def name="hyperbolic_tangent(name, N)">
INLINE float${N} ${name}(const float${N} x)
{
    const int${N} sign = as_int${N}(x) & INT_MIN;
    const float${N} size = as_float${N}(as_int${N}(x) ^ sign), square = x * x;
    const float${N} series = size * (1.0f + square * (square * (2.0f / 15.0f) - 1.0f / 3.0f));
    const float${N} small = ${fn.curves.decay(N)}(-2.0f * size);
    return as_float${N}(as_int${N}(size < 0.125f ? series : (1.0f - small) / (1.0f + small)) | sign);
}
</%def>
