## The fixed-point functions of a quantized softmax. `below` is an element less its row's maximum.

<%def name="byte_exponential(name, N)">
INLINE int${N} ${name}(const int${N} below, __global const int *exponentials)
{
    const int${N} distance = -below;
    return ${lib.tables.gather(N, "exponentials", "distance")};
}
</%def>

<%def name="short_exponential(name, N)">
INLINE int${N} ${name}(const int${N} below, const int multiplier, const int shift, __global const short *knots)
{
    const int${N} scaled = ${fn.fixedpoint.multiply_by_quantized_multiplier(N)}(below, (int${N})(multiplier), (int${N})(shift));
    return ${fn.tables.interpolate(N)}(scaled < -65535 ? (int${N})(-32768) : scaled + 32767, knots);
}
</%def>

## 1 / (1 + x) for x in [0, 1), both with 31 fractional bits, by the reference's three Newton steps.
<%def name="one_over_one_plus(name)">
<% multiply = fn.fixedpoint.high_multiply(Lanes(1)) %>
INLINE int ${name}(const int x)
{
    const int half_denominator = (x >> 1) + (1 << 30);
    // 48/17 - 32/17 d, with 29 fractional bits.
    int estimate = 1515870810 + ${multiply}(half_denominator, -1010580540);
    for (int i = 0; i < 3; i++)
        estimate += 4 * ${multiply}(estimate, (1 << 29) - ${multiply}(half_denominator, estimate));
    return estimate < (1 << 30) ? 2 * estimate : INT_MAX;
}
</%def>
