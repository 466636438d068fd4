## Sines for a GPU with `fma`. For large angles, NVIDIA's built-in keeps an array in memory, and Mesa's reads a table.
<%!
    # The fraction of 2 / pi, after a word of zeros.
    WORDS = (0, 0xA2F9836E, 0x4E441529, 0xFC2757D1, 0xF534DDC0, 0xDB629599, 0x3C439041, 0xFE5163AB)
%>

## size / 2 pi, less its whole part, in units of 2^-64. The size is at least 2^16.
<%def name="turns(name)">
INLINE ulong ${name}(const float size)
{
    // Earlier bits of 2 / pi only add whole turns.
    const uint first = (as_uint(size) >> 23) - 120, at = first / 32, skipped = first % 32;
    const ulong mantissa = (as_uint(size) & 0x7fffff) | 0x800000;
% for word in range(4):
    const uint word${word} = ${" : ".join(f"at == {it} ? {WORDS[it + word]:#x}u" for it in range(4))} : ${hex(WORDS[4 + word])}u;
% endfor
% for word in range(3):
    const uint bits${word} = word${word} << skipped | word${word + 1} >> 1 >> (31 - skipped);
% endfor
    return (mantissa * bits0 << 32) + mantissa * bits1 + (mantissa * bits2 >> 32);
}
</%def>

<%def name="wave(name, N, is_cosine)">
INLINE float${N} ${name}(const float${N} x)
{
% if N > 1:
<% one = fn.waves.wave(Lanes(1), is_cosine) %>\
    return ${lib.lanes.each("float", N, one + "({0})", "x")};
% else:
    const float size = fabs(x), nearest = rint(size * M_2_PI_F);
    uint quarter;
    float rest;
    if (size < 0x1p16f) {
        quarter = (uint)nearest;
        rest = fma(nearest, 0x1.ee59dap-50f, fma(nearest, 0x1.777a5cp-25f, fma(nearest, -0x1.921fb6p0f, size)));
    } else {
        const ulong turns = ${fn.waves.turns()}(size);
        quarter = (turns + (1UL << 61)) >> 62;
        rest = (float)as_long(turns << 2) * 0x1.921fb6p-64f + (size - size);  // An infinite angle gives NaN.
    }
    quarter += ${int(is_cosine)};
    // Taylor's series, whose next terms are below 2^-27 within an eighth of a turn.
    const float square = rest * rest;
    const bool is_odd = quarter & 1;
    float series = is_odd ? -1.0f / 3628800.0f : 0.0f;
    % for odd, even in ((40320, 362880), (-720, -5040), (24, 120), (-2, -6), (1, 1)):
    series = fma(series, square, is_odd ? 1.0f / ${odd}.0f : 1.0f / ${even}.0f);
    % endfor
    const uint sign = (quarter << 30 ${"" if is_cosine else "^ as_uint(x)"}) & 0x80000000u;
    return as_float(as_uint(is_odd ? series : series * rest) ^ sign);
% endif
}
</%def>
