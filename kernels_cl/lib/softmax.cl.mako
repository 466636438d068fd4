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
