## Dynamic-range quantization: a row of floats gets 8-bit codes, on a grid chosen from its own extremes.

## The least or the greatest, by `order`.
<%def name="extreme_lane(name, N, order)">
INLINE float ${name}(const float${N} x)
{
<% half = Lanes(N // 2) %>\
    const float${half} better = x.lo ${order} x.hi ? x.lo : x.hi;
    return ${"better" if half == 1 else f"{fn.hybrid.extreme_lane(half, order)}(better)"};
}
</%def>

## The least and the greatest of zero and `count` floats.
<%def name="extremes(name)">
INLINE float2 ${name}(__global const float *x, const int count)
{
<% N = Lanes(16 if target.is_cpu else 4) %>\
    float${N} low = 0.0f, high = 0.0f;
    int i = 0;
    for (; i + ${N} <= count; i += ${N}) {
        const float${N} some = ${lib.memory.load("float", N, "x + i")};
        low = some < low ? some : low;
        high = some > high ? some : high;
    }
<% least, greatest = (fn.hybrid.extreme_lane(N, it) for it in "<>") %>\
    float2 found = (float2)(${least}(low), ${greatest}(high));
    for (; i < count; i++)
        found = (float2)(x[i] < found.x ? x[i] : found.x, x[i] > found.y ? x[i] : found.y);
    return found;
}
</%def>

<%def name="quotient(a, b)">${fn.rounding.quotient(Lanes(1))}(${a} / ${b}, ${a}, ${b})</%def>

## The scale, its inverse and the zero point for a row. The fourth lane is unused.
<%def name="grid(name, asymmetric)">
INLINE float4 ${name}(__global const float *x, const int count)
{
    return ${fn.hybrid.grid_between(asymmetric)}(${fn.hybrid.extremes()}(x, count));
}
</%def>

## The same, from the row's extremes.
<%def name="grid_between(name, asymmetric)">
INLINE float4 ${name}(const float2 extremes)
{
    const float below = -extremes.x, above = extremes.y, reach = below > above ? below : above;
    if (reach == 0.0f) return (float4)(1.0f, 1.0f, 0.0f, 0.0f);
    // No grid is finer than the least normal float, since its inverse would overflow.
    if (${"below + above < 255" if asymmetric else "reach < 127"}.0f * FLT_MIN)
        return (float4)(FLT_MIN, 0x1p126f, ${"rint(below * 0x1p126f) - 128.0f" if asymmetric else "0.0f"}, 0.0f);
% if asymmetric:
<% widen, divide = fn.binary64.from_float(), fn.binary64.divide() %>\
    const float share = reach < 0x1p127f ? 1.0f : 0.5f;  // Keeps the range finite.
    const ulong step = ${divide}(${widen}(below * share + above * share), ${widen}(255.0f * share));
    const float scale = ${fn.binary64.to_float()}(step);

    // The reference counts steps from the nearer end, in a double that keeps 46 fractional bits.
    const ulong steps = ${divide}(${widen}(below < above ? below : above), step);
    const int dropped = clamp(1029 - (int)(steps >> 52), 0, 63);
    const long fixed = ${fn.binary64.shift_rounding()}(${lib.binary64.significand("steps")}, dropped);
    const long zero = below < above ? fixed - (128L << 46) : (127L << 46) - fixed;
    const int rounded = (zero + (1L << 45) - (zero < 0)) >> 46;
    return (float4)(scale, ${lib.hybrid.quotient("1.0f", "scale")}, (float)rounded, 0.0f);
% else:
    return (float4)(${lib.hybrid.quotient("reach", "127.0f")}, ${lib.hybrid.quotient("127.0f", "reach")}, 0.0f, 0.0f);
% endif
}
</%def>

## The code of x, less the zero point.
<%def name="code(name, N)">
INLINE int${N} ${name}(const float${N} x, const float${N} inverse, const float${N} zero)
{
    return ${fn.rounding.round_within(N)}(x * inverse, -128.0f - zero, 127.0f - zero);
}
</%def>

## ONNX's grid of unsigned codes, which divides by its scale and so has no inverse.
<%def name="unsigned_grid_between(name)">
INLINE float4 ${name}(const float2 extremes)
{
    const float range = extremes.y - extremes.x;
    const float scale = extremes.x == extremes.y ? 1.0f : ${lib.hybrid.divided(Lanes(1), "range", "255.0f")};
    const float steps = -${lib.hybrid.divided(Lanes(1), "extremes.x", "scale")};
    return (float4)(scale, 0.0f, ${fn.rounding.to_even(Lanes(1))}(steps > 255.0f ? 255.0f : steps < 0.0f ? 0.0f : steps), 0.0f);
}
</%def>

<%def name="divided(N, a, b)">(${lib["primitives/floats"].settle_quotient(N, f"{a} / {b}", a, b)})</%def>

## Ties go to the even code, and a NaN to 0.
<%def name="unsigned_code(name, N)">
INLINE int${N} ${name}(const float${N} x, const float${N} scale, const float${N} zero)
{
    const float${N} whole = ${fn.rounding.to_even(N)}(${lib.hybrid.divided(N, "x", "scale")}) + zero;
    const float${N} above = whole > 0.0f ? whole : (float${N})(0.0f);
    return ${lib.memory.convert("int", N, f"above < 255.0f ? above : (float{N})(255.0f)")};
}
</%def>

## A statement that stores the codes of N elements from `at` on, by the variable `grid`.
<%def name="store_codes(N, at, aligned=False)">
<%
    dtype, elements = dtypes["codes"], lib.memory.load("float", N, f"x + {at}", aligned=aligned)
    if dtype.kind == "u":
        codes = f"{fn.hybrid.unsigned_code(N)}({elements}, grid.x, grid.z)"
    else:
        codes = f"{fn.hybrid.code(N)}({elements}, grid.y, grid.z){' + (int)grid.z' if dtype.itemsize == 1 else ''}"
%>
${lib.memory.write(dtype, N, f"codes + {at}", codes, aligned=aligned)}
</%def>

## The name of the function that finds the grid of the kernel's `codes`, from a row's extremes.
<%def name="grid_for_codes(asymmetric)">
${fn.hybrid.unsigned_grid_between() if dtypes["codes"].kind == "u" else fn.hybrid.grid_between(asymmetric)}
</%def>
